//go:build !purego

#include "textflag.h"

DATA bytes<>+0(SB)/4, $0x20202020
DATA bytes<>+4(SB)/4, $0x50505050
DATA bytes<>+8(SB)/4, $0x60606060
DATA bytes<>+12(SB)/4, $0x70707070
DATA bytes<>+16(SB)/4, $0x22222222 // quote
DATA bytes<>+20(SB)/4, $0x5c5c5c5c // backslash
DATA bytes<>+24(SB)/4, $0x1f1f1f1f // the last control character
DATA bytes<>+32(SB)/8, $0x8040201008040201 // a bit for each byte
DATA bytes<>+40(SB)/8, $0x0000000000000000 // with the next three, the byte of a mask that has that bit
DATA bytes<>+48(SB)/8, $0x0101010101010101
DATA bytes<>+56(SB)/8, $0x0202020202020202
DATA bytes<>+64(SB)/8, $0x0303030303030303
GLOBL bytes<>(SB), RODATA|NOPTR, $72

// ROWS loads the four rows of the table at AX that have the usual escapes. One
// from any other row counts as unknown, and is left to the portable code.
#define ROWS \
	VBROADCASTI128 0x20(AX), Y8       \
	VBROADCASTI128 0x50(AX), Y9       \
	VBROADCASTI128 0x60(AX), Y10      \
	VBROADCASTI128 0x70(AX), Y11      \
	VPBROADCASTD   bytes<>+0(SB), Y12 \
	VPBROADCASTD   bytes<>+4(SB), Y13 \
	VPBROADCASTD   bytes<>+8(SB), Y14 \
	VPBROADCASTD   bytes<>+12(SB), Y15

// ROW looks up the bytes of Y0 that are in one row. Adding 0x70 sets the top bit of the others, which gives 0.
#define ROW(first, row, out) \
	VPXOR    first, Y0, out \
	VPADDUSB Y15, out, out  \
	VPSHUFB  out, row, out

// ESCAPES reads the block in Y0, in which Y7's byte is the mark, and whose first
// byte is escaped if R8 is 1. Y1 gets what each byte would stand for, AX the
// marks that start an escape, BX the bytes that end one, and DX the unknown of those.
//
// In a run of marks every other one starts an escape. Subtracting the run from
// alternating bits carries the parity of its start along it.
#define ESCAPES \
	ROW(Y12, Y8, Y1)         \
	ROW(Y13, Y9, Y2)         \
	VPOR      Y2, Y1, Y1     \
	ROW(Y14, Y10, Y2)        \
	VPOR      Y2, Y1, Y1     \
	ROW(Y15, Y11, Y2)        \
	VPOR      Y2, Y1, Y1     \
	VPXOR     Y2, Y2, Y2     \
	VPCMPEQB  Y1, Y2, Y2     \
	VPMOVMSKB Y2, DX         \
	VPCMPEQB  Y0, Y7, Y2     \
	VPMOVMSKB Y2, BX         \
	ANDNL     BX, R8, BX     \
	LEAL      (BX)(BX*1), AX \
	ORL       $0xaaaaaaaa, AX \
	SUBL      BX, AX         \
	XORL      $0xaaaaaaaa, AX \
	ANDL      BX, AX         \
	LEAL      (R8)(AX*2), BX \
	ANDL      BX, DX

// SQUEEZE writes eight bytes less the marks in the low byte of AX, and moves on to the next of both.
#define SQUEEZE(x) \
	MOVBLZX AX, BX             \
	SHRL    $8, AX             \
	VMOVQ   (R10)(BX*8), X2    \
	VPSHUFB X2, x, X2          \
	VMOVQ   X2, (DI)           \
	POPCNTL BX, BX             \
	SUBQ    BX, DI             \
	ADDQ    $8, DI

// func unescapeAVX2(dst, text []byte, mark byte, table *Escapes, squeezes *[256][8]byte) (wrote, read int)
TEXT ·unescapeAVX2(SB), NOSPLIT, $0-88
	MOVQ         dst_base+0(FP), DI
	MOVQ         text_base+24(FP), SI
	MOVQ         text_len+32(FP), R9
	VPBROADCASTB mark+48(FP), Y7
	MOVQ         table+56(FP), AX
	MOVQ         squeezes+64(FP), R10
	ROWS
	VPBROADCASTQ bytes<>+32(SB), Y6
	XORL         R8, R8
	XORQ         CX, CX

block:
	VMOVDQU (SI)(CX*1), Y0
	ESCAPES

	// R11 is how much of the block counts: up to the end, or an unknown escape.
	TZCNTL  DX, R11
	MOVQ    R9, R12
	SUBQ    CX, R12
	CMPQ    R12, R11
	CMOVQLT R12, R11

	// R13 marks the places that are inside an escape. What does not count is dropped with the marks.
	LEAQ  (R8)(AX*2), R13
	MOVQ  $-1, R12
	SHLXQ R11, R12, R12
	ORL   R12, AX

	VMOVD        BX, X2
	VPBROADCASTD X2, Y2
	VPSHUFB      bytes<>+40(SB), Y2, Y2
	VPAND        Y6, Y2, Y2
	VPCMPEQB     Y6, Y2, Y2
	VPBLENDVB    Y2, Y1, Y0, Y0
	VEXTRACTI128 $1, Y0, X1
	SQUEEZE(X0)
	VPSRLDQ      $8, X0, X0
	SQUEEZE(X0)
	SQUEEZE(X1)
	VPSRLDQ      $8, X1, X1
	SQUEEZE(X1)

	CMPQ R11, $32
	JNE  done
	MOVQ R13, R8
	SHRQ $32, R8
	ADDQ $32, CX
	JMP  block

done:
	BTQ  R11, R13
	SBBQ $0, CX
	ADDQ R11, CX
	SUBQ dst_base+0(FP), DI
	MOVQ DI, wrote+72(FP)
	MOVQ CX, read+80(FP)
	VZEROUPPER
	RET

// func skipTextAVX2(data []byte, i int, table *Escapes) (end int, escaped bool)
TEXT ·skipTextAVX2(SB), NOSPLIT, $0-49
	MOVQ         data_base+0(FP), SI
	MOVQ         data_len+8(FP), R9
	MOVQ         i+24(FP), CX
	MOVQ         table+32(FP), AX
	ROWS
	VPBROADCASTD bytes<>+16(SB), Y5
	VPBROADCASTD bytes<>+20(SB), Y7
	VPBROADCASTD bytes<>+24(SB), Y6
	SUBQ         $32, R9
	XORL         R8, R8
	XORL         R10, R10

block:
	CMPQ    CX, R9
	JG      done
	VMOVDQU (SI)(CX*1), Y0
	ESCAPES

	// DX gains the quotes and control characters that are not escaped. R10 gathers the escapes before the first of it.
	VPCMPEQB  Y0, Y5, Y2
	VPMINUB   Y0, Y6, Y3
	VPCMPEQB  Y0, Y3, Y3
	VPOR      Y2, Y3, Y2
	VPMOVMSKB Y2, R11
	ANDNL     R11, BX, R11
	ORL       R11, DX
	JNZ       stop
	ORL       AX, R10
	SHRL      $31, AX
	MOVL      AX, R8
	ADDQ      $32, CX
	JMP       block

stop:
	TZCNTL DX, DX
	ADDQ   DX, CX
	BZHIL  DX, AX, AX
	ORL    AX, R10
	SHRXL  DX, BX, R8
	ANDL   $1, R8

done:
	SUBQ  R8, CX
	MOVQ  CX, end+40(FP)
	TESTL R10, R10
	SETNE escaped+48(FP)
	VZEROUPPER
	RET
