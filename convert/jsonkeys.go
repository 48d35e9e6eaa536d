package convert

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"unicode/utf8"

	"millrace/convert/internal/kernel"
)

// A jsonObject is what is known of the objects at one path.
type jsonObject struct {
	field *Field
	keys  map[string]*jsonKey // by their spelling in the input
	// recent is a faster way to most keys, by keyHash.
	recent [1 << keyHashBits]*jsonKey
	// start stands before the first key.
	start jsonKey
}

const (
	keyHashBits = 12
	// maxKnownKeys bounds the memory spent on input whose keys never repeat.
	maxKnownKeys = 1 << 14
)

func newObject(field *Field) *jsonObject {
	return &jsonObject{field: field, keys: map[string]*jsonKey{}, start: jsonKey{next: unknownKey}}
}

type jsonKey struct {
	// text is the key in its quotes, and a colon. If it fits in words, they have
	// it under masks and size is its length. Otherwise they match nothing.
	words, masks [4]uint64
	size         uint8
	text         []byte
	// next is the key that last followed this one.
	next  *jsonKey
	field *Field // nil if no column takes the value
	// cells is the field's place in the tile.
	cells   *[]kernel.Cell
	inner   *jsonObject
	isExtra bool
	// isDropped says that the value is only checked, and perhaps counted.
	isDropped bool
	// refusal is why a record with this key is rejected, if it is.
	refusal *Reject
}

var unknownKey = &jsonKey{words: [4]uint64{1}}

func (k *jsonKey) quoted() []byte { return k.text[:len(k.text)-1] }

// differs is 0 if the two words of w from the i-th on are the key's.
func (k *jsonKey) differs(w *window, i uint8) uint64 {
	return (w.word(8*i)&k.masks[i] ^ k.words[i]) | (w.word(8*i+8)&k.masks[i+1] ^ k.words[i+1])
}

// keyHash mixes the first and last eight bytes of the key of that size at the start of w.
func keyHash(w *window, size uint8) uint64 {
	drop := (8 - min(size, 8)) * 8 & 63
	hash := w.word(0)<<drop + w.word(max(size, 8)-8)<<drop*0xd6e8feb86659fd93
	return (hash ^ hash>>32) * 0x9e3779b97f4a7c15 >> (64 - keyHashBits)
}

// findKey reads a key that is not plain, up to its value. It returns none at a fault.
func (j *jsonFormat) findKey(o *jsonObject, guess *jsonKey, data []byte, at int) (*jsonKey, int) {
	if guess != unknownKey && bytes.HasPrefix(data[at:], guess.text) {
		return guess, at + len(guess.text)
	}
	keyEnd, end, ok := j.index.SkipKey(data, at)
	if !ok {
		return nil, end
	}
	key := o.keys[string(data[at:keyEnd])]
	if key == nil {
		key = j.newKey(o, data[at:keyEnd])
	}
	if key.size > 0 {
		var w window
		copy(w[:], key.text)
		o.recent[keyHash(&w, key.size)] = key
	}
	return key, end
}

func (j *jsonFormat) newKey(o *jsonObject, quoted []byte) *jsonKey {
	if len(o.keys) >= maxKnownKeys {
		*o = *newObject(o.field)
	}
	text, problem := kernel.AppendJSONText(nil, quoted[1:len(quoted)-1])
	name := string(text)
	key := &jsonKey{words: unknownKey.words, text: append(bytes.Clone(quoted), ':'), next: unknownKey}
	key.setWords()
	switch field := o.field.Find(name); {
	case !utf8.Valid(quoted):
		key.isExtra, key.refusal = true, &Reject{Reason: kernel.Encoding, Problem: fmt.Sprintf("the key %.64q is not valid UTF-8", name), Fix: encodingFix}
	case problem != nil:
		key.isExtra, key.refusal = true, &Reject{Reason: problem.Reason, Problem: fmt.Sprintf("the key %.64s %s", quoted, problem.What), Fix: problem.Fix}
	case field != nil:
		key.field, key.cells = field, &j.cells[field.number]
		if len(field.Fields) > 0 {
			key.inner = newObject(field)
		}
	case o == j.root && j.IsExtra(name):
		key.isExtra = true
		if j.Options.IgnoreExtra {
			j.Result.NewFields = append(j.Result.NewFields, name)
		} else {
			key.refusal = j.extraField(name)
		}
	}
	key.isDropped = key.field == nil && key.refusal == nil && !j.keepsRest(o)
	o.keys[string(quoted)] = key
	return key
}

func (k *jsonKey) setWords() {
	var padded [8 * len(k.words)]byte
	if len(k.text) > len(padded) {
		return
	}
	size := copy(padded[:], k.text)
	k.size = uint8(size)
	for i := range k.words {
		k.words[i], k.masks[i] = binary.LittleEndian.Uint64(padded[8*i:]), 1<<(8*max(size-8*i, 0))-1
	}
}
