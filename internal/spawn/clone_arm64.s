#include "textflag.h"
#include "go_asm.h"

#define SYS_write 64
#define SYS_clone 220
#define SYS_exit_group 94

// func clone(flags uintptr, first *step, failure *failure) (result int)
TEXT ·clone(SB),NOSPLIT|NOFRAME,$0-32
	MOVD	flags+0(FP), R0
	MOVD	first+8(FP), R9
	MOVD	failure+16(FP), R10
	MOVD	ZR, R1
	MOVD	ZR, R2
	MOVD	ZR, R3
	MOVD	ZR, R4
	MOVD	$SYS_clone, R8
	SVC
	CBZ	R0, child
	MOVD	R0, result+24(FP)
	RET

	// The stack is still the parent's, so from here on nothing may touch it.
child:
	MOVD	ZR, R11
next:
	MOVD	step_trap(R9), R8
	MOVD	(step_args+0)(R9), R0
	MOVD	(step_args+8)(R9), R1
	MOVD	(step_args+16)(R9), R2
	MOVD	(step_args+24)(R9), R3
	MOVD	(step_args+32)(R9), R4
	MOVD	(step_args+40)(R9), R5
	SVC
	MOVD	step_least(R9), R12
	CMP	R12, R0
	BLT	failed
	ADD	$step__size, R9
	ADD	$1, R11
	B	next

failed:
	MOVD	R11, failure_index(R10)
	MOVD	R0, failure_result(R10)
	MOVD	step_report(R9), R0
	MOVD	R10, R1
	MOVD	$1, R2
	MOVD	$SYS_write, R8
	SVC
exit:
	MOVD	$125, R0
	MOVD	$SYS_exit_group, R8
	SVC
	B	exit
