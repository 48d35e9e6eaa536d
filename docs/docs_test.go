// Package docs holds the manual to the product: what its pages name must exist, and their examples must work.
package docs

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"millrace/internal/config"
	"millrace/internal/testserver"
)

// A page is a Markdown file, or a command's help with its examples as a code block.
type page struct{ name, text string }

const fence = "(?s)```(\\w*)\n(.*?)```"

// captures returns the last group of each match.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[len(match)-1])
	}
	return found
}

func (p page) blocks(languages ...string) (found []string) {
	for _, match := range regexp.MustCompile(fence).FindAllStringSubmatch(p.text, -1) {
		if slices.Contains(languages, match[1]) {
			found = append(found, match[2])
		}
	}
	return found
}

func (p page) prose() string { return regexp.MustCompile(fence).ReplaceAllString(p.text, "") }

// code returns the page's inline code and the lines of its shell blocks.
func (p page) code() []string { return append(captures("`([^`]+)`", p.prose()), p.shell()...) }

func (p page) shell() []string {
	return captures(`(?m)^ *(\S.*?)(?: +#.*)?$`, strings.ReplaceAll(strings.Join(p.blocks("", "sh"), ""), "\\\n", ""))
}

func read(t *testing.T, patterns ...string) (pages []page) {
	for _, pattern := range patterns {
		names, _ := filepath.Glob(pattern)
		if len(names) == 0 {
			t.Fatalf("no file matches %s", pattern)
		}
		for _, name := range names {
			text, err := os.ReadFile(name)
			testserver.Check(t, err)
			pages = append(pages, page{name, string(text)})
		}
	}
	return pages
}

func manual(t *testing.T) []page { return read(t, "../*.md", "*.md") }

func joined(pages []page) string {
	var text strings.Builder
	for _, p := range pages {
		text.WriteString(p.text)
	}
	return text.String()
}

func help(t *testing.T) (pages []page) {
	add := func(program string, args ...string) string {
		text, err := testserver.Output(exec.Command(testserver.Binary(t, program), append(args, "--help")...))
		testserver.Check(t, err)
		fenced := regexp.MustCompile(`(?s)Examples:\n(.*?\n)\n`).ReplaceAllString(text, "```\n$1```\n")
		pages = append(pages, page{strings.Join(append([]string{program}, args...), " ") + " --help", fenced})
		return text
	}
	add("bulkload")
	for _, command := range captures(`(?m)^  ([a-z-]+) +[A-Z]`, add("ingestd")) {
		add("ingestd", command)
	}
	return pages
}

func TestFlagsAndTheManualAgree(t *testing.T) {
	helps, pages := help(t), manual(t)
	flags := captures(`(?m)^  (?:-\w,|   ) (--[a-z-]+)`, joined(helps))
	named := []string{"--help"}
	for _, p := range pages {
		for _, code := range captures(`(?m)^((?:--|bulkload|ingestd|run |settle ).*)`, strings.Join(p.code(), "\n")) {
			for _, flag := range captures(`--[\w-]+`, code) {
				if named = append(named, flag); !slices.Contains(flags, flag) {
					t.Errorf("%s: no command has the flag %s", p.name, flag)
				}
			}
		}
	}
	for _, flag := range flags {
		if !slices.Contains(named, flag) {
			t.Errorf("no page has the flag %s", flag)
		}
	}
}

func TestWhatTheManualNamesExists(t *testing.T) {
	keys := captures(`toml:"(\w+)"`, joined(read(t, "../internal/config/*.go")))
	targets := captures(`(?m)^([a-z]+):`, joined(read(t, "../Makefile")))
	commands := captures(`(?m)^  ingestd ([a-z-]+) \[`, joined(help(t)))
	for _, p := range manual(t) {
		code := strings.Join(p.code(), "\n")
		check := func(kind, pattern string, known []string) {
			for _, name := range captures("(?m)"+pattern, code) {
				if !slices.Contains(known, name) {
					t.Errorf("%s: there is no %s %q", p.name, kind, name)
				}
			}
		}
		check("make target", `^make ([a-z]+)`, targets)
		check("command", `^ingestd ([a-z][a-z-]*)`, commands)
		check("config key", `^(?:values\.|debezium\.)?([a-z_]+) = `, keys)
		check("config section", `^\[+(?:[a-z]+\.)?([a-z]+)\]+$`, keys)
		if p.name == "ingestd.md" { // elsewhere such a word may be a column or a server's setting
			check("config key", `^[a-z]+_[a-z_]+$`, keys)
		}
		for _, path := range captures(`(?m)(?:^| \./)((?:bench|cmd|convert|deploy|examples|internal|sink|sources)/[\w/.-]*)`, code) {
			if _, err := os.Stat(filepath.Join("..", strings.TrimSuffix(path, "..."))); err != nil {
				t.Errorf("%s: %v", p.name, err)
			}
		}
	}
}

func TestLinksResolve(t *testing.T) {
	for _, p := range manual(t) {
		for _, link := range captures(`\]\(([^):]+)\)`, p.prose()) {
			name, anchor, _ := strings.Cut(link, "#")
			path := p.name
			if name != "" {
				path = filepath.Join(filepath.Dir(p.name), name)
			}
			if _, err := os.Stat(path); err != nil {
				t.Errorf("%s: %v", p.name, err)
			} else if anchor != "" && !slices.Contains(anchors(read(t, path)[0]), anchor) {
				t.Errorf("%s: %s has no heading #%s", p.name, path, anchor)
			}
		}
	}
}

func anchors(p page) []string {
	headings := strings.ToLower(strings.Join(captures(`(?m)^#+ (.*)`, p.prose()), "\n"))
	return strings.Fields(strings.ReplaceAll(regexp.MustCompile(`[^\w \n-]`).ReplaceAllString(headings, ""), " ", "-"))
}

// Loading a config connects to nothing, so the hosts in these can stay as they are.
func TestConfigsLoad(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "kafka", "secret")
	write(t, dir, "order.proto", `syntax = "proto3"; package shop; message Order { int64 id = 1; }`)
	files := strings.NewReplacer("/etc/millrace/ca.pem", testserver.NewAuthority(t).CertFile, "/etc/millrace", dir, "/run/secrets", dir)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	for _, p := range manual(t) {
		for _, text := range p.blocks("toml") {
			for _, name := range captures(`\$\{env:(\w+)`, text) {
				t.Setenv(name, "secret")
			}
			if _, err := config.Load(write(t, dir, "config.toml", files.Replace(complete(text)))); err != nil {
				t.Errorf("%s: %v, in\n%s", p.name, err, text)
			}
		}
	}
}

// complete puts before a part of a config what it leaves out.
func complete(text string) string {
	switch {
	case strings.Contains(text, "format ="):
	case strings.Contains(text, "debezium"):
		text = "format = 'debezium-json'\n" + text
	default:
		text = "format = 'json'\n" + text
	}
	if !strings.Contains(text, "[[pipeline]]") {
		text = "[[pipeline]]\nname = 'p'\ntopics = ['t']\ntable = 't'\nto = 'clickhouse://127.0.0.1/default'\n" + text
	}
	if !strings.Contains(text, "[kafka]") {
		text = "[kafka]\nbrokers = ['127.0.0.1:9092']\n" + text
	}
	return text
}

func write(t *testing.T, dir, name, content string) string {
	path := filepath.Join(dir, name)
	testserver.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	testserver.Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
