// Package protobuf decodes Protobuf messages into columns. Libraries read the
// schemas; the messages are read here. A decoder copies what it keeps.
package protobuf

import (
	"context"
	"embed"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"millrace/convert"
	"millrace/convert/internal/kernel"
	"millrace/convert/internal/shred"
	"millrace/sources/registry"
)

// builtIn declares what a registry lets a schema import without a reference,
// apart from google/protobuf, which the compiler has.
//
//go:embed builtin
var builtIn embed.FS

// compile reads a .proto file, and those that it imports.
func compile(name string, open func(name string) (io.ReadCloser, error)) (protoreflect.FileDescriptor, error) {
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.CompositeResolver{
		&protocompile.SourceResolver{Accessor: open},
		&protocompile.SourceResolver{Accessor: func(name string) (io.ReadCloser, error) { return builtIn.Open("builtin/" + name) }},
	})}
	files, err := compiler.Compile(context.Background(), name)
	if err != nil {
		return nil, err
	}
	return files[0], nil
}

// ReadFile returns a type of message from a .proto file, or from a file of any
// other name that holds a FileDescriptorSet. The type's name may lack its package,
// and may be empty if there is only one. Imports are looked for beside the file,
// then in the folders above it.
func ReadFile(path, name string) (protoreflect.MessageDescriptor, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if filepath.Ext(path) != ".proto" {
		files, err := readDescriptors(content)
		if err != nil {
			return nil, fmt.Errorf("%s is neither a .proto file nor the output of protoc --include_imports --descriptor_set_out: %w", path, err)
		}
		return findMessage(files, name)
	}
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	file, err := compile(filepath.Base(path), func(name string) (io.ReadCloser, error) {
		for dir := filepath.Dir(path); ; dir = filepath.Dir(dir) {
			if file, err := os.Open(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
				return file, err
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return findMessage([]protoreflect.FileDescriptor{file}, name)
}

func readDescriptors(content []byte) (files []protoreflect.FileDescriptor, err error) {
	var set descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal(content, &set); err != nil {
		return nil, err
	}
	linked, err := protodesc.NewFiles(&set)
	if err != nil {
		return nil, err
	}
	linked.RangeFiles(func(file protoreflect.FileDescriptor) bool {
		if file.Package() != "google.protobuf" {
			files = append(files, file)
		}
		return true
	})
	return files, nil
}

func findMessage(files []protoreflect.FileDescriptor, name string) (protoreflect.MessageDescriptor, error) {
	var found []protoreflect.MessageDescriptor
	var names []string
	for _, file := range files {
		for _, message := range newIndex(file).types {
			full := string(message.FullName())
			if names = append(names, full); full == name {
				return message, nil
			}
			if strings.HasSuffix(full, "."+name) || name == "" && message.Parent() == file {
				found = append(found, message)
			}
		}
	}
	if len(found) == 1 {
		return found[0], nil
	}
	slices.Sort(names)
	return nil, fmt.Errorf("set message to one of the file's types: %.1000s", strings.Join(names, ", "))
}

// Describe returns a text that changes when the type's file, or any that it imports, changes its meaning.
func Describe(message protoreflect.MessageDescriptor) string {
	var text []byte
	seen := map[string]bool{}
	for files := []protoreflect.FileDescriptor{message.ParentFile()}; len(files) > 0; files = files[1:] {
		if file := files[0]; !seen[file.Path()] {
			seen[file.Path()] = true
			text, _ = proto.MarshalOptions{Deterministic: true, AllowPartial: true}.MarshalAppend(text, protodesc.ToFileDescriptorProto(file))
			for i := range file.Imports().Len() {
				files = append(files, file.Imports().Get(i))
			}
		}
	}
	return string(text)
}

// Local returns the format of messages that are all of one type, with no framing.
func Local(message protoreflect.MessageDescriptor) convert.TypedFormat {
	return shred.Local(single{message})
}

type single struct{ protoreflect.MessageDescriptor }

func (single) Choose([]byte) (choice, size int, fault *convert.Reject) { return 0, 0, nil }

func (s single) NewReader(_ int, _ string, m *convert.Mapping) (shred.Reader, error) {
	return newReader(s.MessageDescriptor, m), nil
}

// Registered returns the format of messages that name their schema in a registry.
func Registered(client *registry.Client) convert.TypedFormat {
	return &shred.Registered{Client: client, Type: "PROTOBUF", Indexed: true, Parse: parseRegistered}
}

func parseRegistered(schema *registry.Schema) (shred.Schema, error) {
	const own = "(registered).proto"
	texts := map[string]string{}
	for _, reference := range schema.References {
		texts[reference.Name] = reference.Text
	}
	texts[own] = schema.Text
	file, err := compile(own, protocompile.SourceAccessorFromMap(texts))
	if err != nil {
		return nil, err
	}
	return newIndex(file), nil
}

// An index numbers the types of message in a file, and finds them by their
// places in it, as Confluent's framing gives them.
type index struct {
	types []protoreflect.MessageDescriptor
	top   []place
}

type place struct {
	choice int
	inner  []place
}

func newIndex(file protoreflect.FileDescriptor) *index {
	x := &index{}
	x.top = x.add(file.Messages())
	return x
}

// add leaves out the entries of maps, which Confluent's Java serializer counts after all the declared types.
func (x *index) add(messages protoreflect.MessageDescriptors) (places []place) {
	for i := range messages.Len() {
		if message := messages.Get(i); !message.IsMapEntry() {
			choice := len(x.types)
			x.types = append(x.types, message)
			places = append(places, place{choice, x.add(message.Messages())})
		}
	}
	return places
}

var badIndexes = &convert.Reject{
	Reason: kernel.Syntax, Problem: "the message does not say which of its schema's types it has", Fix: "write it with a registry's Protobuf serializer",
}

// Choose reads a count and that many places, all as zig-zag varints. A count of 0 stands for the first type.
func (x *index) Choose(data []byte) (choice, size int, fault *convert.Reject) {
	count, size := binary.Varint(data)
	if size <= 0 || count < 0 || len(x.types) == 0 {
		return 0, 0, badIndexes
	}
	for places := x.top; count > 0; count-- {
		i, n := binary.Varint(data[size:])
		if n <= 0 || uint64(i) >= uint64(len(places)) {
			return 0, 0, badIndexes
		}
		choice, places, size = places[i].choice, places[i].inner, size+n
	}
	return choice, size, nil
}

func (x *index) NewReader(choice int, _ string, m *convert.Mapping) (shred.Reader, error) {
	return newReader(x.types[choice], m), nil
}
