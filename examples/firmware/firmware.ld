/* Change these two lines for your chip. */
MEMORY
{
  FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 64K
  SRAM (rw) : ORIGIN = 0x20000000, LENGTH = 64K
}

ENTRY(reset_handler)
initial_stack = ORIGIN(SRAM) + LENGTH(SRAM);

SECTIONS
{
  .text : {
    KEEP(*(.vector_table))
    *(.text .text.*)
    *(.rodata .rodata.*) /* The weights stay in flash. */
  } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  .data : { data_begin = .; *(.data .data.*) data_end = .; } > SRAM AT > FLASH
  data_image = LOADADDR(.data);
  .bss : { bss_begin = .; *(.bss .bss.* COMMON) bss_end = .; } > SRAM
}
