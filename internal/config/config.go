// Package config reads ingestd's TOML file strictly and turns it into the
// options of its pipelines. config.example.toml describes every key.
//
// Errors name keys and never quote a value that could be a secret.
package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"millrace/internal/memory"
	"millrace/internal/stream"
)

const (
	defaultListen = "127.0.0.1:9464"
	leastMemory   = 64 << 20
)

// Config is a checked file.
type Config struct {
	Process
	Pipelines []Pipeline
}

// Process has the settings that belong to no one pipeline.
type Process struct {
	// Memory is the limit on the whole process, in bytes.
	Memory int64
	// Listen is empty if there is to be no HTTP server.
	Listen    string
	Profiling bool
	LogLevel  slog.Level
	LogJSON   bool
}

// A Pipeline has everything to run one but the process's budget, log and observer.
type Pipeline struct {
	stream.Options
	kafka   kafkaSection
	written pipelineSection
}

// Same reports whether two pipelines would run alike, so that a reload can
// leave the first running.
func (p *Pipeline) Same(other Pipeline) bool {
	return p.To == other.To && reflect.DeepEqual(p.written, other.written) && reflect.DeepEqual(p.kafka, other.kafka)
}

type file struct {
	Memory   string            `toml:"memory"`
	Kafka    kafkaSection      `toml:"kafka"`
	HTTP     *httpSection      `toml:"http"`
	Log      logSection        `toml:"log"`
	Pipeline []pipelineSection `toml:"pipeline"`
}

type httpSection struct {
	Listen    string `toml:"listen"`
	Profiling bool   `toml:"profiling"`
}

type logSection struct {
	Level  string `toml:"level"`
	Format string `toml:"format"`
}

// Load reads a file and reports all of its problems at once, one a line.
func Load(path string) (*Config, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var f file
	if err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(&f); err != nil {
		return nil, explainTOML(path, text, err)
	}
	var problems []error
	config := f.check(checker{where: path, problems: &problems})
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	return config, nil
}

// Select returns the pipeline of that name, or all of them if it is empty.
func (c *Config) Select(name string) ([]Pipeline, error) {
	if name == "" {
		return c.Pipelines, nil
	}
	var names []string
	for _, p := range c.Pipelines {
		if p.Name == name {
			return []Pipeline{p}, nil
		}
		names = append(names, p.Name)
	}
	return nil, fmt.Errorf("no pipeline is called %q; the file has %s", name, strings.Join(names, ", "))
}

func (f *file) check(c checker) *Config {
	config := &Config{Process: f.process(c)}
	client, session := f.Kafka.check(c.within("[kafka]"))
	if len(f.Pipeline) == 0 {
		c.fail("[[pipeline]]", "at least one is required")
	}
	for i, written := range f.Pipeline {
		c := c.within(fmt.Sprintf("pipeline %q", cmp.Or(written.Name, fmt.Sprint("number ", i+1))))
		options := written.check(c)
		p := Pipeline{Options: options, kafka: f.Kafka, written: written}
		p.Kafka, p.Group.SessionTimeout = client, session
		for _, earlier := range config.Pipelines {
			if earlier.Name == p.Name {
				c.fail("name", "is used twice")
			} else if earlier.Group.Name == p.Group.Name {
				c.fail("group", "is also that of pipeline %q, so each would get only some of the messages", earlier.Name)
			}
		}
		config.Pipelines = append(config.Pipelines, p)
	}
	return config
}

func (f *file) process(c checker) Process {
	p := Process{Memory: cmp.Or(c.size("memory", f.Memory), memory.Default)}
	if p.Memory < leastMemory {
		c.fail("memory", "must be at least %d MiB", leastMemory>>20)
	}
	if f.HTTP != nil {
		c := c.within("[http]")
		p.Listen, p.Profiling = cmp.Or(c.expand("listen", f.HTTP.Listen), defaultListen), f.HTTP.Profiling
		c.address("listen", p.Listen)
	}
	c = c.within("[log]")
	p.LogLevel = choose(c, "level", f.Log.Level, map[string]slog.Level{
		"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError,
	})
	p.LogJSON = choose(c, "format", f.Log.Format, map[string]bool{"text": false, "json": true})
	return p
}
