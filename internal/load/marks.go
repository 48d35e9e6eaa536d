package load

import (
	"fmt"
	"strconv"
	"strings"

	"millrace/sink"
)

// Entry.Pieces holds words, then the reading. Hashes are in hex.
//
//	END:HASH     for each piece
//	=HASH        for some good records of a text's first piece, if that had bad ones
//	as READING   in JSON
const afterMarks = "as "

// A mark is what the ledger keeps of a piece.
type mark struct {
	end  int64
	hash uint64
}

func appendMarks(text []byte, j *job) []byte {
	if j.piece == nil {
		return text
	}
	text = fmt.Appendf(text, "%d:%x ", j.end, j.hash)
	if p, ok := j.piece.(*textPiece); ok && j.rejected() > 0 {
		for _, hash := range p.sample {
			text = fmt.Appendf(text, "=%x ", hash)
		}
	}
	return text
}

func parseMarks(text string) (marks []mark, sample []uint64, err error) {
	text, _, _ = strings.Cut(text, afterMarks)
	for word := range strings.FieldsSeq(text) {
		if hash, err := strconv.ParseUint(word[1:], 16, 64); word[0] == '=' && err == nil {
			sample = append(sample, hash)
			continue
		}
		endText, hashText, _ := strings.Cut(word, ":")
		end, endErr := strconv.ParseInt(endText, 10, 64)
		hash, hashErr := strconv.ParseUint(hashText, 16, 64)
		if endErr != nil || hashErr != nil || end <= 0 || len(marks) > 0 && end <= marks[len(marks)-1].end {
			return nil, nil, fmt.Errorf("its entry in %s is damaged at %.40q; use --force to load it again", sink.LedgerTable, word)
		}
		marks = append(marks, mark{end, hash})
	}
	return marks, sample, nil
}

// readingIn returns the reading that follows an entry's marks.
func readingIn(entry *sink.Entry) string {
	_, recorded, _ := strings.Cut(entry.Pieces, afterMarks)
	return recorded
}
