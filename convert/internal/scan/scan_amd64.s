//go:build !purego

#include "textflag.h"

// MASK stores where the block in Y0 and Y1 has the byte that fills want.
#define MASK(want, offset) \
	VPCMPEQB  Y0, want, Y2    \
	VPCMPEQB  Y1, want, Y3    \
	VPMOVMSKB Y2, AX          \
	VPMOVMSKB Y3, BX          \
	SHLQ      $32, BX         \
	ORQ       BX, AX          \
	MOVQ      AX, offset(DI)

// func classifyAVX2(dst []Masks, data []byte, wanted *[4]byte)
TEXT ·classifyAVX2(SB), NOSPLIT, $0-56
	MOVQ         dst_base+0(FP), DI
	MOVQ         dst_len+8(FP), CX
	MOVQ         data_base+24(FP), SI
	MOVQ         wanted+48(FP), AX
	VPBROADCASTB 0(AX), Y4
	VPBROADCASTB 1(AX), Y5
	VPBROADCASTB 2(AX), Y6
	VPBROADCASTB 3(AX), Y7
	TESTQ        CX, CX
	JZ           done

block:
	VMOVDQU (SI), Y0
	VMOVDQU 32(SI), Y1
	MASK(Y4, 0)
	MASK(Y5, 8)
	MASK(Y6, 16)
	MASK(Y7, 24)
	ADDQ    $64, SI
	ADDQ    $32, DI
	DECQ    CX
	JNZ     block

done:
	VZEROUPPER
	RET

// TAKE stores the position of the lowest bit of AX and clears that bit.
#define TAKE(offset) \
	TZCNTQ AX, BX          \
	BLSRQ  AX, AX          \
	ADDL   DX, BX          \
	MOVL   BX, offset(R9)

// func positionsBMI(dst []uint32, masks []uint64, base uint32) int
//
// Positions are written twelve at a time whether or not the mask has that many,
// which spares a branch that could not be predicted. The next mask's positions
// overwrite the surplus.
TEXT ·positionsBMI(SB), NOSPLIT, $0-64
	MOVQ  dst_base+0(FP), DI
	MOVQ  masks_base+24(FP), SI
	MOVQ  masks_len+32(FP), CX
	MOVL  base+48(FP), DX
	XORQ  R8, R8
	TESTQ CX, CX
	JZ    done

mask:
	MOVQ    (SI), AX
	LEAQ    (DI)(R8*4), R9
	POPCNTQ AX, R10
	ADDQ    R10, R8

dozen:
	TAKE(0)
	TAKE(4)
	TAKE(8)
	TAKE(12)
	TAKE(16)
	TAKE(20)
	TAKE(24)
	TAKE(28)
	TAKE(32)
	TAKE(36)
	TAKE(40)
	TAKE(44)
	ADDQ $48, R9
	SUBQ $12, R10
	JG   dozen

	ADDL $64, DX
	ADDQ $8, SI
	DECQ CX
	JNZ  mask

done:
	MOVQ R8, ret+56(FP)
	RET

DATA stops<>+0(SB)/4, $0x22222222 // quote
DATA stops<>+4(SB)/4, $0x5c5c5c5c // backslash
DATA stops<>+8(SB)/4, $0x20202020 // space
GLOBL stops<>(SB), RODATA|NOPTR, $12

// STOPS stores the mask of the stops among 32 bytes. Compared as signed numbers,
// both control characters and bytes beyond ASCII are below a space.
#define STOPS(from, to) \
	VMOVDQU   from(SI), Y0 \
	VPCMPEQB  Y0, Y4, Y1   \
	VPCMPEQB  Y0, Y5, Y2   \
	VPCMPGTB  Y0, Y6, Y3   \
	VPOR      Y1, Y2, Y1   \
	VPOR      Y1, Y3, Y1   \
	VPMOVMSKB Y1, AX       \
	MOVL      AX, to(DI)

// func markStopsAVX2(dst, data []byte)
TEXT ·markStopsAVX2(SB), NOSPLIT, $0-48
	MOVQ         dst_base+0(FP), DI
	MOVQ         data_base+24(FP), SI
	MOVQ         data_len+32(FP), CX
	VPBROADCASTD stops<>+0(SB), Y4
	VPBROADCASTD stops<>+4(SB), Y5
	VPBROADCASTD stops<>+8(SB), Y6
	SHRQ         $6, CX
	JZ           done

block:
	STOPS(0, 0)
	STOPS(32, 4)
	ADDQ $64, SI
	ADDQ $8, DI
	DECQ CX
	JNZ  block

done:
	VZEROUPPER
	RET
