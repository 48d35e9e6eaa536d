package stream

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"millrace/sources/kafka"
)

// A commit's metadata is empty, another program's, or one of these:
//
//	millrace/1 intent BASE64              the partition is the anchor of this intent
//	millrace/1 part ID TOPIC PARTITION    it is in the intent anchored there
//	millrace/1 follows                    the offset follows the database's table of offsets
const (
	notePrefix  = "millrace/"
	noteVersion = 1

	intentNote  = notePrefix + "1 intent "
	partNote    = notePrefix + "1 part %s %s %d"
	followsNote = notePrefix + "1 follows"
)

// A note is a partition's commit, with its metadata read.
type note struct {
	offset int64
	// id and anchor are set for every partition of an intent, and intent for its anchor.
	id      string
	anchor  kafka.TopicPartition
	intent  *intent
	follows bool
}

type notes = map[kafka.TopicPartition]note

// A committer stores offsets in the group, fenced by its generation.
type committer func(context.Context, map[kafka.TopicPartition]kafka.Commit) error

// all commits offsets with the same metadata.
func (commit committer) all(ctx context.Context, next offsets, metadata string) error {
	if len(next) == 0 {
		return nil
	}
	return commit(ctx, commitsOf(next, metadata))
}

func commitsOf(next offsets, metadata string) map[kafka.TopicPartition]kafka.Commit {
	commits := make(map[kafka.TopicPartition]kafka.Commit, len(next))
	for p, offset := range next {
		commits[p] = kafka.Commit{Offset: offset, Metadata: metadata}
	}
	return commits
}

func (s *stream) readNotes(ctx context.Context, partitions []kafka.TopicPartition) (notes, error) {
	commits, err := s.client.Committed(ctx, s.Group.Name, partitions)
	if err != nil {
		return nil, err
	}
	notes := make(notes, len(commits))
	for p, commit := range commits {
		if notes[p], err = parseNote(p, commit); err != nil {
			return nil, fatalf("the offset of group %q for %v: %w", s.Group.Name, p, err)
		}
	}
	return notes, nil
}

func offsetsOf(notes notes) offsets {
	next := offsets{}
	for p, note := range notes {
		next[p] = note.offset
	}
	return next
}

var errDamagedNote = errors.New("its metadata is damaged; reset the offset to clear it")

func parseNote(p kafka.TopicPartition, commit kafka.Commit) (note, error) {
	n := note{offset: commit.Offset}
	rest, ours := strings.CutPrefix(commit.Metadata, notePrefix)
	if !ours {
		return n, nil
	}
	word, _, _ := strings.Cut(rest, " ")
	if version, _ := strconv.Atoi(word); version > noteVersion {
		return n, fmt.Errorf("its metadata has format %d, and this ingestd knows format %d; upgrade it", version, noteVersion)
	}
	if n.follows = commit.Metadata == followsNote; n.follows {
		return n, nil
	}
	if text, ok := strings.CutPrefix(commit.Metadata, intentNote); ok {
		data, err := base64.RawStdEncoding.DecodeString(text)
		in, ok := decodeIntent(data)
		if err != nil || !ok {
			return n, errDamagedNote
		}
		// A tool that moves or copies an offset may carry the metadata along.
		if anchor := in.Ranges[0]; anchor.TopicPartition == p && anchor.From == commit.Offset {
			n.id, n.anchor, n.intent = in.ID, p, in
		}
		return n, nil
	}
	if _, err := fmt.Sscanf(commit.Metadata, partNote, &n.id, &n.anchor.Topic, &n.anchor.Partition); err != nil {
		return n, errDamagedNote
	}
	return n, nil
}

func (in *intent) anchorNote() string {
	return intentNote + base64.RawStdEncoding.EncodeToString(in.encode())
}

func (in *intent) siblingNote() string {
	return fmt.Sprintf(partNote, in.ID, in.Ranges[0].Topic, in.Ranges[0].Partition)
}
