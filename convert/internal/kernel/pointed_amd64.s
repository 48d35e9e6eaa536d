//go:build !purego

#include "textflag.h"

DATA digits<>+0(SB)/4, $0x30303030  // '0'
DATA digits<>+4(SB)/4, $0x76767676  // lifts anything above 9 to the top bit
DATA digits<>+8(SB)/4, $0x010a010a  // joins digits: 10, 1
DATA digits<>+12(SB)/4, $0x00010064 // joins pairs: 100, 1
DATA digits<>+16(SB)/4, $0x00012710 // joins fours: 10000, 1
GLOBL digits<>(SB), RODATA|NOPTR, $20

// SPREAD fills each quarter of a vector with a constant.
#define SPREAD(constant, x, y) \
	MOVQ         constant, AX \
	VMOVQ        AX, x        \
	VPBROADCASTQ x, y

// ARGUMENTS loads those that both routines have. CX counts the cells taken.
#define ARGUMENTS \
	MOVQ         run_base+0(FP), DI     \
	MOVQ         src_base+24(FP), R8    \
	MOVQ         last+32(FP), R9        \
	MOVQ         cells_base+40(FP), SI  \
	MOVQ         cells_len+48(FP), R10  \
	VPBROADCASTB point+64(FP), Y11      \
	VPBROADCASTD digits<>+0(SB), Y12    \
	VPBROADCASTD digits<>+4(SB), Y13    \
	VPBROADCASTD digits<>+8(SB), Y14    \
	VPBROADCASTD digits<>+12(SB), Y15   \
	XORQ         CX, CX

// func readShortAVX2(run []pointed, src memory, last int, cells []Cell, point byte) int
//
// Each quarter of a vector does for its cell what readPointed does with a word.
TEXT ·readShortAVX2(SB), NOSPLIT, $160-80
	ARGUMENTS
	ANDQ  $-4, R10
	JZ    done
	TESTQ R9, R9
	JS    done

	// Y10 has the greatest start and size, as a cell, and Y9 drops the flag Quoted.
	MOVQ    $0x800000000, BX
	ORQ     BX, R9
	SPREAD(R9, X10, Y10)
	SPREAD($0x7fffffffffffffff, X9, Y9)
	SPREAD($0x0101010101010101, X8, Y8)
	VPXOR   Y7, Y7, Y7
	SPREAD($0xff, X0, Y0)
	VMOVDQU Y0, firstByte-32(SP)
	SPREAD($0x1d, X0, Y0) // '-' ^ '0'
	VMOVDQU Y0, minus-64(SP)
	SPREAD($64, X0, Y0)
	VMOVDQU Y0, wordBits-96(SP)
	SPREAD($10000, X0, Y0)
	VMOVDQU Y0, tenThousand-128(SP)
	SPREAD($0x100000000, X0, Y0)
	VMOVDQU Y0, negative-160(SP)

four:
	// Y1 has the sizes and Y0 the text, less '0'.
	VPAND       (SI)(CX*8), Y9, Y1
	VPCMPGTD    Y10, Y1, Y2
	VPMOVMSKB   Y2, AX
	TESTL       AX, AX
	JNZ         done
	VPSRLQ      $32, Y1, Y1
	MOVL        (SI)(CX*8), AX
	MOVL        8(SI)(CX*8), BX
	MOVL        16(SI)(CX*8), DX
	MOVL        24(SI)(CX*8), R11
	VMOVQ       (R8)(AX*1), X0
	VPINSRQ     $1, (R8)(BX*1), X0, X0
	VMOVQ       (R8)(DX*1), X2
	VPINSRQ     $1, (R8)(R11*1), X2, X2
	VINSERTI128 $1, X2, Y0, Y0
	VPXOR       Y12, Y0, Y0

	// Y2 is -1 for a minus sign, which becomes a leading zero. The text moves to the top.
	VPAND    firstByte-32(SP), Y0, Y3
	VPCMPEQQ minus-64(SP), Y3, Y2
	VPAND    Y2, Y3, Y3
	VPXOR    Y3, Y0, Y0
	VPSLLQ   $3, Y1, Y3
	VMOVDQU  wordBits-96(SP), Y4
	VPSUBQ   Y3, Y4, Y3
	VPSLLVQ  Y3, Y0, Y0

	// Y3 has the lowest bit of each point, Y4 is -1 if there is one, and Y5 covers what precedes it.
	VPCMPEQB Y11, Y0, Y3
	VPANDN   Y0, Y3, Y0
	VPAND    Y8, Y3, Y3
	VPCMPGTQ Y7, Y3, Y4
	VPADDQ   Y4, Y3, Y5

	// A top bit is set by a second point, by no digits, and by any other character.
	VPADDQ    Y2, Y1, Y1
	VPADDQ    Y4, Y1, Y1
	VPCMPGTQ  Y7, Y1, Y1
	VPAND     Y5, Y3, Y6
	VPCMPEQQ  Y7, Y6, Y6
	VPAND     Y6, Y1, Y1
	VPCMPEQQ  Y7, Y1, Y1
	VPADDUSB  Y13, Y0, Y6
	VPOR      Y6, Y1, Y1
	VPMOVMSKB Y1, AX
	TESTL     AX, AX
	JNZ       done

	// Y0 becomes the digits, closed up over the point.
	VPAND      Y5, Y0, Y5
	VPXOR      Y5, Y0, Y0
	VPSLLQ     $8, Y5, Y5
	VPOR       Y5, Y0, Y0
	VPMADDUBSW Y14, Y0, Y0
	VPMADDWD   Y15, Y0, Y0
	VPMULUDQ   tenThousand-128(SP), Y0, Y1
	VPSRLQ     $32, Y0, Y0
	VPADDQ     Y1, Y0, Y0

	// Y3 becomes the places and the sign.
	VPSLLQ  $8, Y3, Y3
	VPSUBQ  Y3, Y7, Y3
	VPAND   Y8, Y3, Y3
	VPSADBW Y7, Y3, Y3
	VPAND   negative-160(SP), Y2, Y2
	VPOR    Y2, Y3, Y3

	VPUNPCKLQDQ  Y3, Y0, Y1
	VPUNPCKHQDQ  Y3, Y0, Y2
	VMOVDQU      X1, (DI)
	VMOVDQU      X2, 16(DI)
	VEXTRACTI128 $1, Y1, 32(DI)
	VEXTRACTI128 $1, Y2, 48(DI)
	ADDQ         $64, DI
	ADDQ         $4, CX
	CMPQ         CX, R10
	JL           four

done:
	VZEROUPPER
	MOVQ CX, ret+72(FP)
	RET

// The 32 bytes at offset n of this are zeros and then n bytes of ones.
DATA lastBytes<>+32(SB)/8, $-1
DATA lastBytes<>+40(SB)/8, $-1
DATA lastBytes<>+48(SB)/8, $-1
DATA lastBytes<>+56(SB)/8, $-1
GLOBL lastBytes<>(SB), RODATA|NOPTR, $64

// func readLongAVX2(run []pointed, src memory, last int, cells []Cell, point byte) int
TEXT ·readLongAVX2(SB), NOSPLIT, $0-80
	ARGUMENTS
	VPBROADCASTD digits<>+16(SB), Y10
	LEAQ         lastBytes<>(SB), R11
	JMP          next

cell:
	// AX is the end and BX the size, after the sign in DX.
	MOVL  (SI)(CX*8), AX
	MOVL  4(SI)(CX*8), BX
	CMPQ  AX, R9
	JG    done
	ANDL  $0x7fffffff, BX
	XORL  DX, DX
	CMPB  (R8)(AX*1), $'-'
	SETEQ DX
	ADDQ  BX, AX
	SUBL  DX, BX
	LEAL  -1(BX), R12
	CMPL  R12, $27
	JA    done
	CMPQ  AX, $32
	JBE   done

	// R12 marks what is not a digit, which may be one point and nothing else.
	VPXOR     -32(R8)(AX*1), Y12, Y0
	VPAND     (R11)(BX*1), Y0, Y1
	VPADDUSB  Y1, Y13, Y2
	VPCMPEQB  Y1, Y11, Y3
	VPMOVMSKB Y2, R12
	VPMOVMSKB Y3, R13
	ANDNL     R12, R13, R13
	BLSRL     R12, R14
	ORL       R14, R13
	JNZ       done

	// R13 counts the digits after the point, or is -1 with none. BX counts them all.
	TZCNTL R12, R14
	MOVL   $31, R13
	SUBL   R14, R13
	CMPL   R12, $1
	ADCL   $-1, BX
	TESTL  BX, BX
	JZ     done

	// Those before the point are read again from a byte earlier, which closes it up.
	MOVL    $32, R14
	TESTL   R12, R12
	CMOVLNE R13, R14
	CMOVLEQ R12, R13
	VPXOR     -33(R8)(AX*1), Y12, Y1
	VMOVDQU   (R11)(R14*1), Y2
	VPBLENDVB Y2, Y0, Y1, Y0
	VPAND     (R11)(BX*1), Y0, Y0

	// Of the four groups of eight digits, the first two may have only three between them.
	VPMADDUBSW   Y14, Y0, Y0
	VPMADDWD     Y15, Y0, Y0
	VPACKUSDW    Y0, Y0, Y0
	VPMADDWD     Y10, Y0, Y0
	VEXTRACTI128 $1, Y0, X1
	VMOVQ        X0, AX
	VMOVQ        X1, BX
	RORXQ        $32, AX, AX
	CMPQ         AX, $1000
	JAE          done
	IMUL3Q       $100000000, AX, AX
	MOVL         BX, R12
	SHRQ         $32, BX
	ADDQ         R12, AX
	IMUL3Q       $100000000, AX, AX
	ADDQ         BX, AX
	MOVQ         AX, (DI)
	MOVL         R13, 8(DI)
	MOVL         DX, 12(DI)
	ADDQ         $16, DI
	INCQ         CX

next:
	CMPQ CX, R10
	JL   cell

done:
	VZEROUPPER
	MOVQ CX, ret+72(FP)
	RET
