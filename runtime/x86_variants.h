/* The instruction sets of `--target x86`, whose kernels are built for processors that the C compiler was not
   told of. Those that are chosen at run time always have these extensions. */

#define HAS_F16C 1

#define HAS_AVX512_VNNI 1
