package sniff

import "fmt"

// A sighting is the first value of some kind.
type sighting struct {
	line  int // from 1, or 0 if it is not known
	value string
}

func (s sighting) seen() bool { return s.value != "" }

func (s *sighting) see(in stretch, at int, value []byte) {
	if !s.seen() {
		const shown = 256
		*s = sighting{in.lineAt(at), string(value[:min(len(value), shown)])}
	}
}

func (s sighting) String() string {
	if s.line == 0 {
		return fmt.Sprintf("%.64q", s.value)
	}
	return fmt.Sprintf("line %d: %.64q", s.line, s.value)
}

// ask returns the error for a question that only the user can settle.
func ask(s sighting, doubt, flags string) error {
	return fmt.Errorf("%s %s; say which with %s", s, doubt, flags)
}

func (d *detector) note(s sighting, what string) {
	d.Notes = append(d.Notes, fmt.Sprint(s, " ", what))
}
