/* The outside code that the application itself supplies. */
#include "digits.h"
#include "npu0.h"

/* The custom operator, as digits.h declares it. It sets the pixels below `floor` to zero. */
int com_acme_Denoise(const float* image, const int64_t* shape, int rank, float* clean,
                     const int64_t* clean_shape, int clean_rank, float floor) {
  int64_t count = 1;
  (void)clean_shape;
  (void)clean_rank;
  for (int axis = 0; axis < rank; ++axis) count *= shape[axis];
  for (int64_t k = 0; k < count; ++k) clean[k] = image[k] < floor ? 0 : image[k];
  return 0;
}

/* Here onnxcc stands in for the accelerator's compiler, so the region's scratch is its arena. */
#if NPU0_ARENA_BYTES > NPU0_SCRATCH_BYTES
#error "Give the regions more scratch."
#endif
