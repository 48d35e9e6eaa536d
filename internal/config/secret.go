package config

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"

	"millrace/sources/kafka"
)

var reference = regexp.MustCompile(`\$\{(env|file):([^}]+)\}`)

// substitute replaces each ${env:NAME} and ${file:PATH} in text with its value,
// which it passes through encode along with the text on either side.
func substitute(text string, encode func(before, value, after string) string) (string, error) {
	var out strings.Builder
	for {
		at := reference.FindStringSubmatchIndex(text)
		if at == nil {
			return out.String() + text, nil
		}
		value, err := lookUp(text[at[2]:at[3]], text[at[4]:at[5]])
		if err != nil {
			return "", err
		}
		out.WriteString(text[:at[0]])
		text = text[at[1]:]
		out.WriteString(encode(out.String(), value, text))
	}
}

func lookUp(kind, name string) (string, error) {
	if kind == "file" {
		content, err := os.ReadFile(name)
		return strings.TrimRight(string(content), "\r\n"), err
	}
	value, set := os.LookupEnv(name)
	if !set {
		return "", fmt.Errorf("the environment variable %s is not set", name)
	}
	return value, nil
}

func verbatim(_, value, _ string) string { return value }

// inURL escapes a value that stands in a URL's user, password or query, so that
// any character in a password stays part of it.
func inURL(before, value, after string) string {
	if strings.Contains(before, "://") && (strings.Contains(after, "@") || strings.Contains(before, "?")) {
		return strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
	}
	return value
}

func (c checker) substitute(key, text string, encode func(before, value, after string) string) string {
	value, err := substitute(text, encode)
	if err != nil {
		c.fail(key, "%v", err)
	}
	return value
}

func (c checker) expand(key, text string) string { return c.substitute(key, text, verbatim) }

// credential checks now that a secret can be read, and reads it again at each use.
func (c checker) credential(key, text string) kafka.Credential {
	c.expand(key, c.require(key, text))
	return func(context.Context) (string, error) { return substitute(text, verbatim) }
}
