package kernel

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"testing"

	"millrace/batch"
)

// The tests of sink/pgcopy compare accepted intervals and addresses with the server's reading.

func parseInterval(text string) (value []byte, note Note) {
	value = make([]byte, 16)
	return value, interval{&batch.Type{Scale: 6}}.parse([]byte(text), CSV, value)
}

func spellInterval(value []byte) string {
	le := binary.LittleEndian
	return fmt.Sprintf("%d mons %d days %d us", int32(le.Uint32(value[12:])), int32(le.Uint32(value[8:])), int64(le.Uint64(value)))
}

func TestInterval(t *testing.T) {
	for _, tc := range []struct {
		text, want string
		note       NoteKind
	}{
		{"-P1M2DT3S", "-1 mons -2 days -3000000 us", None},
		{"-1 day, 23:00:00", "0 mons -1 days 82800000000 us", None},
		{"-0.0000019", "0 mons 0 days -1 us", Cut},
		{"1.0000000000000000001 s", "0 mons 0 days 1000000 us", Cut},
	} {
		if value, note := parseInterval(tc.text); spellInterval(value) != tc.want || note.Kind != tc.note {
			t.Errorf("%s: got %s, %v", tc.text, spellInterval(value), note)
		}
	}
	for problem, texts := range map[*Problem][]string{
		notAnInterval: {"", "P", "P1", "P1H", "PT", "ago", "day", "1 2", "1 fortnight", "1 day 2 days", "1:60", "1:-1", "1.5:00",
			"1-12", "2024-06-15", "1 hour 2:00", "1:2:3:4", "1e3", "infinity"},
		uncertainMinus:  {"-1 2:03:04"},
		partOfMonth:     {"1.1 years"},
		intervalTooLong: {"2147483648 days", "178956971 years", "2562047789 hours", "2562047788 h 1 m", "18446744073709551617 us"},
	} {
		for _, text := range texts {
			if _, note := parseInterval(text); note.Problem != problem {
				t.Errorf("%q: got %v, want %v", text, note.Problem, problem)
			}
		}
	}
}

func FuzzInterval(f *testing.F) {
	for _, seed := range []string{"1 year 2 mons -3 days +04:05:06.7", "@ 1.5 weeks ago", "+1-2 -3 +4:05", "P1Y2M-3DT4H5M6.7S"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		value, note := parseInterval(text)
		if again, _ := parseInterval(spellInterval(value)); note.Kind != IsBad && !bytes.Equal(value, again) {
			t.Errorf("%q gave %s, and that gave %s", text, spellInterval(value), spellInterval(again))
		}
	})
}

func TestInetRefuses(t *testing.T) {
	for _, text := range []string{"1.2.3", "1.2.3.256", "01.2.3.4", "1.2.3.4/33", "1.2.3.4/", "::/129", "fe80::1%eth0", "fe80::1%eth0/64"} {
		if note := (inet{&batch.Type{}}).parse([]byte(text), CSV, make([]byte, 18)); note.Kind != IsBad {
			t.Errorf("%q was taken", text)
		}
	}
}
