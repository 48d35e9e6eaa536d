//go:build !purego

#include "textflag.h"

DATA digits<>+0(SB)/4, $0x30303030  // '0'
DATA digits<>+4(SB)/4, $0x76767676  // lifts anything above 9 to the top bit
DATA digits<>+8(SB)/4, $0x010a010a  // joins digits: 10, 1
DATA digits<>+12(SB)/4, $0x00010064 // joins pairs: 100, 1
DATA digits<>+16(SB)/4, $0x00012710 // joins fours: 10000, 1
GLOBL digits<>(SB), RODATA|NOPTR, $20

// func readPointedAVX2(run *pointedRun, src memory, last int, cells []Cell, point byte, table *[16][17]alignment) int
TEXT ·readPointedAVX2(SB), NOSPLIT, $0-72
	MOVQ         run+0(FP), DI
	MOVQ         src_base+8(FP), R8
	MOVQ         last+16(FP), R9
	MOVQ         cells_base+24(FP), SI
	MOVQ         cells_len+32(FP), R10
	MOVQ         table+56(FP), R11
	VPBROADCASTB point+48(FP), X3
	VPBROADCASTD digits<>+0(SB), X4
	VPBROADCASTD digits<>+4(SB), X5
	VPBROADCASTD digits<>+8(SB), X6
	VPBROADCASTD digits<>+12(SB), X7
	VPBROADCASTD digits<>+16(SB), X8
	XORQ         CX, CX
	JMP          next

cell:
	// AX is the start and BX the size, after the sign in DX.
	MOVL  (SI)(CX*8), AX
	MOVL  4(SI)(CX*8), BX
	CMPQ  AX, R9
	JG    done
	ANDL  $0x7fffffff, BX
	XORL  DX, DX
	CMPB  (R8)(AX*1), $'-'
	SETEQ DX
	ADDL  DX, AX
	SUBL  DX, BX
	LEAL  -1(BX), R12
	CMPL  R12, $15
	JA    done

	// AX marks what is not a digit, which may be one point and nothing else.
	VPXOR     (R8)(AX*1), X4, X0
	VPADDUSB  X0, X5, X1
	VPCMPEQB  X0, X3, X2
	VPMOVMSKB X1, AX
	VPMOVMSKB X2, R13
	BZHIL     BX, AX, AX
	ANDNL     AX, R13, R13
	BLSRL     AX, BX
	ORL       BX, R13
	JNZ       done

	// AX becomes the offset of the alignment.
	ORL    $0x10000, AX
	TZCNTL AX, AX
	IMUL3L $17, R12, R12
	ADDL   R12, AX
	SHLL   $5, AX
	MOVL   16(R11)(AX*1), BX
	TESTL  BX, BX
	JS     done

	VPSHUFB    (R11)(AX*1), X0, X0
	VPMADDUBSW X6, X0, X0
	VPMADDWD   X7, X0, X0
	VPACKUSDW  X0, X0, X0
	VPMADDWD   X8, X0, X0
	VMOVQ      X0, AX
	MOVL       AX, R12
	SHRQ       $32, AX
	IMUL3Q     $100000000, R12, R12
	ADDQ       R12, AX
	MOVQ       AX, (DI)
	MOVL       BX, 8(DI)
	MOVL       DX, 12(DI)
	ADDQ       $16, DI
	INCQ       CX

next:
	CMPQ CX, R10
	JL   cell

done:
	MOVQ CX, ret+64(FP)
	RET
