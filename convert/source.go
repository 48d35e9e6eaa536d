package convert

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

var namedSources = map[string]SourceKind{
	"column:default": FromNothing, "record:raw": FromRaw, "record:rest": FromRest,
	"kafka:topic": FromTopic, "kafka:partition": FromPartition, "kafka:offset": FromOffset,
	"kafka:timestamp": FromTimestamp, "kafka:key": FromKey, "kafka:headers": FromHeaders,
}

// ParseSource reads a source as users write it: a path such as user.id, in
// which a backslash makes the next character plain, or a name with a colon,
// such as kafka:offset, header:NAME or constant:TEXT.
func ParseSource(text string) (Source, error) {
	if kind, ok := namedSources[text]; ok {
		return Source{Kind: kind}, nil
	}
	if name, ok := strings.CutPrefix(text, "header:"); ok {
		return Source{Kind: FromHeader, Text: name}, nil
	}
	if value, ok := strings.CutPrefix(text, "constant:"); ok {
		return Source{Kind: FromConstant, Text: value}, nil
	}
	var (
		path []string
		name []byte
	)
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && i+1 < len(text):
			i++
			name = append(name, text[i])
		case c == '.':
			path, name = append(path, string(name)), nil
		case c == ':':
			return Source{}, fmt.Errorf(`unknown source %q; use a field's path (with \: for a colon), header:NAME, constant:TEXT or one of %s`,
				text, strings.Join(slices.Sorted(maps.Keys(namedSources)), ", "))
		default:
			name = append(name, c)
		}
	}
	if path = append(path, string(name)); slices.Contains(path, "") {
		return Source{}, fmt.Errorf(`the path %q has an empty name; write \. for a dot that is part of a name`, text)
	}
	return Source{Kind: FromField, Path: path}, nil
}
