//go:build !purego

#include "textflag.h"

DATA marks<>+0(SB)/4, $0x20202020  // space
DATA marks<>+4(SB)/4, $0x2d2d2d2d  // minus
DATA marks<>+8(SB)/4, $0x30303030  // zero
DATA marks<>+12(SB)/4, $0x2e2e2e2e // point
DATA marks<>+16(SB)/4, $0x2c2c2c2c // comma
DATA marks<>+20(SB)/4, $0x5d5d5d5d // closing bracket
DATA marks<>+24(SB)/4, $0x46464646 // takes '9' to 127, and '0' to 118
DATA marks<>+28(SB)/4, $0x75757575 // 117
GLOBL marks<>(SB), RODATA|NOPTR, $32

// JOIN makes one mask of the top bits of Y2 and Y3.
#define JOIN(mask) \
	VPMOVMSKB Y2, mask \
	VPMOVMSKB Y3, AX   \
	SHLQ      $32, AX  \
	ORQ       AX, mask

// FIND marks where the block in Y0 and Y1 has one of the marks.
#define FIND(offset, mask) \
	VPBROADCASTD marks<>+offset(SB), Y3 \
	VPCMPEQB     Y0, Y3, Y2             \
	VPCMPEQB     Y1, Y3, Y3             \
	JOIN(mask)

// func numberEndsAVX2(block *[BlockSize]byte) uint64
//
// DX has a cursor for every element, and all move through the grammar together.
// Adding cursors to a mask carries each past the run that it stands in. DI
// gathers the places where one goes wrong.
TEXT ·numberEndsAVX2(SB), NOSPLIT, $0-16
	MOVQ         block+0(FP), SI
	VMOVDQU      (SI), Y0
	VMOVDQU      32(SI), Y1
	FIND(0, R8)
	FIND(4, R9)
	FIND(8, R10)
	FIND(12, R11)
	FIND(16, R12)
	FIND(20, R13)
	VPBROADCASTD marks<>+24(SB), Y3
	VPBROADCASTD marks<>+28(SB), Y4
	VPADDB       Y0, Y3, Y2
	VPADDB       Y1, Y3, Y3
	VPCMPGTB     Y4, Y2, Y2
	VPCMPGTB     Y4, Y3, Y3
	JOIN(CX)                        // the digits
	VZEROUPPER

	// Pass a space, then a minus sign.
	LEAQ 1(R12)(R12*1), DX
	ANDQ DX, R8
	ADDQ R8, DX
	ANDQ DX, R9
	ADDQ R9, DX

	// The whole part has a digit, and no more after a zero.
	ANDNQ DX, CX, DI
	ANDQ  DX, R10
	ADDQ  R10, R10
	ANDQ  CX, R10
	ORQ   R10, DI
	ADDQ  CX, DX
	ANDNQ DX, CX, DX

	// A point has a digit after it.
	ANDQ  DX, R11
	XORQ  R11, DX
	ADDQ  R11, R11
	ANDNQ R11, CX, AX
	ORQ   AX, DI
	ADDQ  CX, R11
	ANDNQ R11, CX, R11
	ORQ   R11, DX

	// A comma or a bracket follows. Nothing counts from a fault on, or after a bracket.
	ORQ   R13, R12
	ANDNQ DX, R12, AX
	ORQ   AX, DI
	LEAQ  (R13)(R13*1), AX
	ORQ   AX, DI
	LEAQ  -1(DI), AX
	ANDNQ AX, DI, AX
	ANDQ  AX, DX
	MOVQ  DX, ret+8(FP)
	RET
