/* What your firmware needs so that `onnxcc verify --port` and `onnxcc bench --port` can run the model on it.
 */
#ifndef ONNXCC_SERIAL_H
#define ONNXCC_SERIAL_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Define these two. Each waits until it can, and passes all 256 values unchanged. */
void onnxcc_send(uint8_t byte);
uint8_t onnxcc_receive(void);

/* Call this once the clock and the port are set up. It does not return. */
void onnxcc_serve(void);

#ifdef __cplusplus
}
#endif

#endif
