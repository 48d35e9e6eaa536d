package config

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/pelletier/go-toml/v2"
)

var (
	secretLine = regexp.MustCompile(`(?i)password|secret|token|\bto\b`)
	wrongType  = regexp.MustCompile(`cannot (?:decode|store) (?:TOML |a )?([a-z ]+) in.* (?:type|a) (\S+)$`)
	// What to write for each Go type of a key.
	expected = map[string]string{
		"string": "text in quotes", "[]string": `a list, such as ["a", "b"]`, "bool": "true or false", "int": "a whole number",
	}
)

// explainTOML adds the place to a decoder's error and leaves out the lines
// around it, which may hold secrets.
func explainTOML(path string, text []byte, err error) error {
	if strict, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		var unknown []error
		for _, e := range strict.Errors {
			line, _ := e.Position()
			unknown = append(unknown, fmt.Errorf("%s:%d: unknown key %q%s", path, line, strings.Join(e.Key(), "."), suggest(e.Key())))
		}
		return errors.Join(unknown...)
	}
	bad, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return fmt.Errorf("%s: %w", path, err)
	}
	line, column := bad.Position()
	problem := strings.TrimPrefix(bad.Error(), "toml: ")
	if m := wrongType.FindStringSubmatch(problem); m != nil && expected[m[2]] != "" {
		problem = "expected " + expected[m[2]]
	} else if lines := strings.Split(string(text), "\n"); line <= len(lines) && secretLine.MatchString(lines[line-1]) {
		problem = "not valid TOML; check the quotes, and that the key is given once"
	}
	return fmt.Errorf("%s:%d:%d: %s", path, line, column, problem)
}

// suggest finds the known key that was most likely meant: a near spelling in
// the same section, or the same name in another.
func suggest(unknown []string) string {
	section, name := unknown[:len(unknown)-1], strings.ToLower(unknown[len(unknown)-1])
	best, least := "", max(2, len(name)/3)+1
	for _, known := range knownKeys(reflect.TypeFor[file](), nil) {
		knownSection, knownName := known[:len(known)-1], known[len(known)-1]
		distance := levenshtein.ComputeDistance(name, knownName)
		if strings.HasPrefix(knownName, name+"_") {
			distance = min(distance, 2)
		}
		switch {
		case slices.Equal(section, knownSection) && distance < least:
			best, least = fmt.Sprintf("; did you mean %q?", knownName), distance
		case distance == 0 && len(knownSection) == 0:
			return "; it belongs at the top, before any section"
		case distance == 0:
			best, least = fmt.Sprintf("; it belongs in the %s section", strings.Join(knownSection, ".")), 1
		}
	}
	return best
}

func knownKeys(t reflect.Type, section []string) (keys [][]string) {
	if t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	for _, field := range reflect.VisibleFields(t) {
		if name := field.Tag.Get("toml"); name != "" {
			key := append(slices.Clone(section), name)
			keys = append(append(keys, key), knownKeys(field.Type, key)...)
		}
	}
	return keys
}
