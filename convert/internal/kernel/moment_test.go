package kernel

import (
	"testing"
	"time"
)

func TestSpellingsOfMoments(t *testing.T) {
	pivot := Spellings{FirstYear: 1950}
	for _, tc := range []struct {
		text      string
		spellings Spellings
		want      string // in UTC, or empty if it is refused
	}{
		{text: "June 15th, 2024 at noon"},
		{text: "Saturday, June 15th, 2024 12:05 am", want: "2024-06-15 00:05:00"},
		{text: "Sat, 15 Jun 2024 10:30:00 +0200", want: "2024-06-15 08:30:00"},
		{text: "Sat Jun  1 10:30:00 2024", want: "2024-06-01 10:30:00"},
		{text: "Sat Jun 15 10:30:00 -0100 2024", want: "2024-06-15 11:30:00"},
		{text: "Sat Jun 15 2024 10:30:00 GMT+0200", want: "2024-06-15 08:30:00"},
		{text: "Sat Jun 15 2024 10:30:00 2025"},
		{text: "Sat Jun 15 10:30:00 CEST 2024"},
		{text: "15/Jun/2024:10:30:00 +0000", want: "2024-06-15 10:30:00"},
		{text: "20240615T103000Z", want: "2024-06-15 10:30:00"},
		{text: "0000-01-01"},
		{text: "2024-06-0015"},
		{text: "15-Jun-24"},
		{text: "15-Jun-49", spellings: pivot, want: "2049-06-15 00:00:00"},
		{text: "15-Jun-50", spellings: pivot, want: "1950-06-15 00:00:00"},
		{text: "24/01/15", spellings: pivot},
		{text: "1/15/24", spellings: Spellings{FirstYear: 1950, DateOrder: MonthFirst}, want: "2024-01-15 00:00:00"},
		{text: "13/04/2026", spellings: Spellings{DateOrder: MonthFirst}},
	} {
		got := ""
		if m, problem := ReadMoment([]byte(tc.text), &tc.spellings); problem == nil {
			got = time.Unix(m.Seconds-m.Offset, 0).UTC().Format(time.DateTime)
		}
		if got != tc.want {
			t.Errorf("%s: got %q, want %q", tc.text, got, tc.want)
		}
	}
}
