#include "tokenizer.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { kMostTokens = 1 << 16, kLongestWord = 256 };

static const unsigned char* entries[kMostTokens];
static int entry_count;

int read_vocabulary(const unsigned char* file, size_t bytes, int count) {
  size_t done = 0;
  for (entry_count = 0; entry_count < count && entry_count < kMostTokens && done < bytes;
       done += 1u + file[done])
    entries[entry_count++] = file + done;
  return entry_count != count || done != bytes;
}

void print_token(int64_t token) { fwrite(entries[token] + 1, 1, entries[token][0], stdout); }

/* Returns the token that spells these bytes, or `entry_count` if there is none. */
static int find(const char* text, int length) {
  int token = 0;
  while (token < entry_count &&
         (entries[token][0] != length || memcmp(entries[token] + 1, text, length) != 0))
    ++token;
  return token;
}

/* Returns 'a' for a letter, '0' for a digit, ' ' for white space, '.' for anything else, and 0 at the end of
 * the text. Everything beyond ASCII counts as a letter, which is right for most text. */
static int kind_of(char c) {
  const unsigned char byte = (unsigned char)c;
  return byte >= 128 || isalpha(byte) ? 'a' : isdigit(byte) ? '0' : isspace(byte) ? ' ' : byte ? '.' : 0;
}

/* No token spans two words. A word is a digit, an ending such as 's, or a run of one kind with the space
 * before it. */
static int word_length(const char* text) {
  static const char* const kEndings[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};
  for (size_t k = 0; k < sizeof kEndings / sizeof *kEndings; ++k) {
    if (strncmp(text, kEndings[k], strlen(kEndings[k])) == 0) return (int)strlen(kEndings[k]);
  }
  int length = text[0] == ' ' && (kind_of(text[1]) == 'a' || kind_of(text[1]) == '.') ? 2 : 1;
  const int kind = kind_of(text[length - 1]);
  while (kind != '0' && kind_of(text[length]) == kind && length < kLongestWord) ++length;
  return kind == ' ' && length > 1 && text[length] != 0 && kind_of(text[length]) != '0' ? length - 1 : length;
}

/* Starts with a piece for each byte, and merges neighbours until no two spell a token. Tokens are numbered in
 * the order of their merges, so the pair with the lowest number merges first. */
static int tokenize_word(const char* word, int length, int64_t* tokens) {
  int starts[kLongestWord + 1];
  int pieces = length;
  for (int k = 0; k <= length; ++k) starts[k] = k;
  for (;; --pieces) {
    int least = entry_count;
    int second = 0;
    for (int k = 1; k < pieces; ++k) {
      const int pair = find(word + starts[k - 1], starts[k + 1] - starts[k - 1]);
      if (pair < least) least = pair, second = k;
    }
    if (second == 0) break;
    memmove(&starts[second], &starts[second + 1], (size_t)(pieces - second) * sizeof *starts);
  }
  int count = 0;
  for (int k = 0; k < pieces; ++k) {
    tokens[count] = find(word + starts[k], starts[k + 1] - starts[k]);
    count += tokens[count] < entry_count; /* A few control bytes have no token. */
  }
  return count;
}

int tokenize(const char* text, int64_t* tokens) {
  int count = 0;
  for (int length = 0; *text != 0; text += length) {
    length = word_length(text);
    count += tokenize_word(text, length, tokens + count);
  }
  return count;
}
