# As in a static glibc: a variant of an ifunc, an unused entry into its body, and a plain caller of it.
	.macro function name
	.type \name, @function
\name:
	.endm

	.text
	.type fill, @gnu_indirect_function
fill:	lea variant(%rip), %rax
	ret
	.size fill, . - fill

	function variant
	nop
1:	vpaddd %ymm0, %ymm1, %ymm2
	ret
	.size variant, . - variant

	function sibling
	vpaddd %ymm0, %ymm1, %ymm2
	jmp 1b
	.size sibling, . - sibling

	function caller
	vpaddd %ymm0, %ymm1, %ymm2
	jmp variant
	.size caller, . - caller
