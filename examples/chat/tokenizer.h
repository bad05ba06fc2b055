/* Byte-pair encoding with the vocabulary that export.py wrote. */
#ifndef TOKENIZER_H
#define TOKENIZER_H

#include <stddef.h>
#include <stdint.h>

/* `file` holds a length and that many bytes for each token, and must stay in memory. Returns 0 if it is
 * whole. */
int read_vocabulary(const unsigned char* file, size_t bytes, int count);

/* `tokens` needs room for as many as `text` has bytes. Returns their number. */
int tokenize(const char* text, int64_t* tokens);

void print_token(int64_t token);

#endif
