#include "textflag.h"
#include "go_asm.h"

#define SYS_write 1
#define SYS_clone 56
#define SYS_exit_group 231

// func clone(flags uintptr, first *step, failure *failure) (result int)
TEXT ·clone(SB),NOSPLIT|NOFRAME,$0-32
	MOVQ	flags+0(FP), DI
	MOVQ	first+8(FP), R12
	MOVQ	failure+16(FP), R13
	XORL	SI, SI
	XORL	DX, DX
	XORL	R10, R10
	XORL	R8, R8
	MOVL	$SYS_clone, AX
	SYSCALL
	TESTQ	AX, AX
	JEQ	child
	MOVQ	AX, result+24(FP)
	RET

	// The stack is still the parent's, so from here on nothing may touch it.
child:
	XORL	BX, BX
next:
	MOVQ	step_trap(R12), AX
	MOVQ	(step_args+0)(R12), DI
	MOVQ	(step_args+8)(R12), SI
	MOVQ	(step_args+16)(R12), DX
	MOVQ	(step_args+24)(R12), R10
	MOVQ	(step_args+32)(R12), R8
	MOVQ	(step_args+40)(R12), R9
	SYSCALL
	CMPQ	AX, step_least(R12)
	JLT	failed
	ADDQ	$step__size, R12
	INCQ	BX
	JMP	next

failed:
	MOVQ	BX, failure_index(R13)
	MOVQ	AX, failure_result(R13)
	MOVQ	step_report(R12), DI
	MOVQ	R13, SI
	MOVL	$1, DX
	MOVL	$SYS_write, AX
	SYSCALL
exit:
	MOVL	$125, DI
	MOVL	$SYS_exit_group, AX
	SYSCALL
	JMP	exit
