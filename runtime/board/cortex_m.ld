/* memory.ld places IMAGE and RAM in the banks of the board that suit the model. */
INCLUDE memory.ld
ENTRY(on_reset)

SECTIONS
{
  .vectors : { KEEP(*(.vectors)) } > VECTORS
  .text : { *(.text .text.* .rodata .rodata.*) } > IMAGE
  .ARM.exidx : { *(.ARM.exidx*) } > IMAGE

  /* Lowest in RAM, so that an overflow cannot reach the buffers. */
  .stack (NOLOAD) : { stack_begin = .; . += 128K; stack_end = .; } > RAM
  .data : { *(.data .data.*) } > RAM
  .bss : { *(.bss .bss.* COMMON) heap_begin = .; } > RAM
  heap_end = ORIGIN(RAM) + LENGTH(RAM);
}
