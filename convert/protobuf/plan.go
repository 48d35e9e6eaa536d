package protobuf

import (
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"millrace/convert"
	"millrace/convert/internal/cast"
	"millrace/convert/internal/shred"
)

// A message is the plan for one type of message.
type message struct {
	// fields has those that are read, and byNumber the others too.
	fields   []*field
	byNumber map[protowire.Number]*field
	// byTag has the fields that are read and in no oneof, by their tag if it is short.
	byTag []*field
}

const shortTags = 1 << 10

// A field reads the values of one field into a vector.
type field struct {
	op   op
	wire protowire.Type
	// values takes each value. For a repeated field it is the child of list, and for a map nil.
	values, list *cast.Vector
	// vector is list, or else values.
	vector *cast.Vector
	// A message that lacks the field gets the default, which is encoded as a value
	// would be, or else a zero in the state unset.
	fallback []byte
	unset    cast.State
	required bool
	// rivals has the other fields of its oneof.
	rivals []*field
	// weight is what each value counts for.
	weight int

	of     protoreflect.FieldDescriptor
	inner  *message
	labels map[int32]cast.Span
	whole  func(r *reader, f *field, input []byte, start int) bool
	// last has the bytes of the latest value that was read whole.
	last []byte
}

type op uint8

const (
	opSkip op = iota
	opString
	opVarint32
	opVarint64
	opBool
	opZigZag32
	opZigZag64
	opFixed32
	opFixed64
	opEnum
	opMessage
	opEntry   // of a map
	opWrapper // a message that stands for its one field
	opWhole   // a message that becomes one value
)

var scalars = map[protoreflect.Kind]struct {
	op   op
	wire protowire.Type
	as   cast.Type
}{
	protoreflect.BoolKind:     {opBool, protowire.VarintType, cast.Type{Kind: cast.Bool, Width: 1}},
	protoreflect.EnumKind:     {opVarint32, protowire.VarintType, cast.Type{Kind: cast.Int, Width: 4}},
	protoreflect.Int32Kind:    {opVarint32, protowire.VarintType, cast.Type{Kind: cast.Int, Width: 4}},
	protoreflect.Uint32Kind:   {opVarint32, protowire.VarintType, cast.Type{Kind: cast.UInt, Width: 4}},
	protoreflect.Int64Kind:    {opVarint64, protowire.VarintType, cast.Type{Kind: cast.Int, Width: 8}},
	protoreflect.Uint64Kind:   {opVarint64, protowire.VarintType, cast.Type{Kind: cast.UInt, Width: 8}},
	protoreflect.Sint32Kind:   {opZigZag32, protowire.VarintType, cast.Type{Kind: cast.Int, Width: 4}},
	protoreflect.Sint64Kind:   {opZigZag64, protowire.VarintType, cast.Type{Kind: cast.Int, Width: 8}},
	protoreflect.Sfixed32Kind: {opFixed32, protowire.Fixed32Type, cast.Type{Kind: cast.Int, Width: 4}},
	protoreflect.Fixed32Kind:  {opFixed32, protowire.Fixed32Type, cast.Type{Kind: cast.UInt, Width: 4}},
	protoreflect.FloatKind:    {opFixed32, protowire.Fixed32Type, cast.Type{Kind: cast.Float, Width: 4}},
	protoreflect.Sfixed64Kind: {opFixed64, protowire.Fixed64Type, cast.Type{Kind: cast.Int, Width: 8}},
	protoreflect.Fixed64Kind:  {opFixed64, protowire.Fixed64Type, cast.Type{Kind: cast.UInt, Width: 8}},
	protoreflect.DoubleKind:   {opFixed64, protowire.Fixed64Type, cast.Type{Kind: cast.Float, Width: 8}},
	protoreflect.StringKind:   {opString, protowire.BytesType, cast.Type{Kind: cast.Text}},
	protoreflect.BytesKind:    {opString, protowire.BytesType, cast.Type{Kind: cast.Binary}},
}

// A planner builds the fields and vectors of one tree.
type planner struct {
	*shred.Tree
	mapping *convert.Mapping
	enums   map[protoreflect.FullName]enum
	// open has the types that are being planned.
	open []protoreflect.FullName
	// shallow reads every message inside the first as JSON.
	shallow bool
}

// message makes v a vector for the type. The target, if not nil, is what the values are for.
func (p *planner) message(d protoreflect.MessageDescriptor, v *cast.Vector, target *convert.Field) *message {
	p.open = append(p.open, d.FullName())
	fields := make([]*field, d.Fields().Len())
	names := make([]string, len(fields))
	v.Children = make([]cast.Vector, len(fields))
	for i := range fields {
		of := d.Fields().Get(i)
		if names[i] = string(of.Name()); len(p.open) > 1 || shred.Needs(p.mapping, names[i]) {
			fields[i] = p.field(of, &v.Children[i], shred.Inside(target, names[i]))
		} else {
			fields[i], v.Children[i].Type = &field{of: of}, &cast.Type{Kind: cast.Null}
		}
	}
	p.open = p.open[:len(p.open)-1]
	shred.Nest(v, cast.Struct, names)
	return newMessage(fields...)
}

func newMessage(fields ...*field) *message {
	m := &message{byNumber: map[protowire.Number]*field{}}
	oneofs := map[protoreflect.OneofDescriptor][]*field{}
	for _, f := range fields {
		if m.byNumber[f.of.Number()] = f; f.op == opSkip {
			continue
		}
		m.fields = append(m.fields, f)
		if oneof := f.of.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
			oneofs[oneof] = append(oneofs[oneof], f)
		} else if tag := protowire.EncodeTag(f.of.Number(), f.wire); tag < shortTags {
			m.byTag = append(m.byTag, make([]*field, max(int(tag)+1-len(m.byTag), 0))...)
			m.byTag[tag] = f
		}
	}
	for _, f := range fields {
		f.rivals = oneofs[f.of.ContainingOneof()]
	}
	return m
}

func (p *planner) field(of protoreflect.FieldDescriptor, v *cast.Vector, target *convert.Field) *field {
	p.Vectors++
	f := &field{of: of, vector: v, values: v, required: of.Cardinality() == protoreflect.Required}
	switch {
	case of.IsMap():
		v.Children = make([]cast.Vector, 2)
		key, value := p.field(of.MapKey(), &v.Children[0], nil), p.field(of.MapValue(), &v.Children[1], target)
		f.op, f.wire, f.list, f.values, f.inner = opEntry, protowire.BytesType, v, nil, newMessage(key, value)
		f.weight = key.weight + value.weight
		shred.Nest(v, cast.Map, nil)
		return f
	case of.IsList():
		v.Children = make([]cast.Vector, 1)
		f.list, f.values = v, &v.Children[0]
		p.value(f, target)
		shred.Nest(v, cast.List, nil)
	default:
		p.value(f, target)
		p.chooseFallback(f)
	}
	f.weight = shred.Weight(f.values.Type)
	return f
}

// value plans how each of a field's values is read.
func (p *planner) value(f *field, target *convert.Field) {
	d := f.of.Message()
	if d == nil {
		p.scalar(f, target)
		return
	}
	if f.wire = protowire.BytesType; f.of.Kind() == protoreflect.GroupKind {
		f.wire = protowire.StartGroupType
	}
	switch {
	case p.wellKnown(f, target):
	case p.shallow || slices.Contains(p.open, d.FullName()) || len(p.open) > shred.MaxVectorDepth || p.Vectors > shred.MaxVectors:
		f.op, f.whole, f.values.Type = opWhole, (*reader).addAsJSON, &cast.Type{Kind: cast.JSON}
		p.Own(f.values)
	default:
		f.op, f.inner = opMessage, p.message(d, f.values, target)
	}
}

func (p *planner) scalar(f *field, target *convert.Field) {
	scalar := scalars[f.of.Kind()]
	f.op, f.wire, f.values.Type = scalar.op, scalar.wire, &scalar.as
	if f.op == opString && f.of.HasDefault() {
		// The default is not in the input, so every value is copied to lie beside it.
		f.op, f.whole = opWhole, (*reader).addCopy
		p.Own(f.values)
	} else if f.op == opString {
		p.Borrow(f.values)
	}
	if f.of.Enum() == nil || shred.WantsIntegers(p.mapping, target) {
		return
	}
	e := p.enum(f.of.Enum())
	f.op, f.labels = opEnum, e.byNumber
	p.SetLabels(f.values, e.Labels)
}

type enum struct {
	shred.Labels
	byNumber map[int32]cast.Span
}

func (p *planner) enum(d protoreflect.EnumDescriptor) enum {
	if known, ok := p.enums[d.FullName()]; ok {
		return known
	}
	names := make([]string, d.Values().Len())
	for i := range names {
		names[i] = string(d.Values().Get(i).Name())
	}
	e := enum{shred.NewLabels(names), map[int32]cast.Span{}}
	for i, span := range slices.Backward(e.Spans) { // of two names for a number, the first stands
		e.byNumber[int32(d.Values().Get(i).Number())] = span
	}
	p.enums[d.FullName()] = e
	return e
}

// chooseFallback decides what a message that lacks the field means.
func (p *planner) chooseFallback(f *field) {
	of := f.of
	inEntry := of.ContainingMessage().IsMapEntry() || isWrapper(of.ContainingMessage())
	switch {
	case of.HasPresence() && !inEntry && (!of.HasDefault() || of.ContainingOneof() != nil):
		f.unset, f.values.Type.Nullable = cast.IsAbsent, !f.required
	case of.Message() != nil:
		f.fallback = []byte{0} // an empty one
	case of.HasDefault() || of.Enum() != nil:
		f.fallback = encodeDefault(f)
	}
}

func encodeDefault(f *field) []byte {
	var number uint64
	switch value := f.of.Default().Interface().(type) {
	case string:
		return protowire.AppendString(nil, value)
	case []byte:
		return protowire.AppendBytes(nil, value)
	case bool:
		number = protowire.EncodeBool(value)
	case protoreflect.EnumNumber:
		number = uint64(value)
	case int32, int64:
		number = uint64(f.of.Default().Int())
	case uint32, uint64:
		number = f.of.Default().Uint()
	case float32:
		number = uint64(math.Float32bits(value))
	case float64:
		number = math.Float64bits(value)
	}
	switch f.op {
	case opFixed32, opFixed64:
		return protowire.AppendFixed64(nil, number)
	case opZigZag32, opZigZag64:
		number = protowire.EncodeZigZag(int64(number))
	}
	return protowire.AppendVarint(nil, number)
}
