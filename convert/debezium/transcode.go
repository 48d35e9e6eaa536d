package debezium

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"strconv"
	"strings"

	"millrace/convert/avro"
	"millrace/convert/internal/kernel"
)

// A transcoder rewrites values of one type from Kafka Connect's JSON to Avro.
type transcoder struct {
	*avro.Type
	parts []*transcoder
	// For a record, values has each field's JSON once it is split, and places finds them by name.
	values [][]byte
	places map[string]int

	text, decoded []byte
}

func newTranscoder(t *avro.Type) *transcoder {
	c := &transcoder{Type: t, values: make([][]byte, len(t.Names)), places: map[string]int{}}
	for _, elem := range t.Elems {
		c.parts = append(c.parts, newTranscoder(elem))
	}
	for i, name := range t.Names {
		c.places[name] = i
	}
	return c
}

var (
	notOfType = &kernel.Problem{
		Reason: kernel.Invalid, What: "is not written as its type is", Fix: "check the type, and leave the converter's decimal.format at BASE64",
	}
	ambiguous = &kernel.Problem{
		Reason: kernel.Ambiguous, What: "could be one of several of Debezium's encodings",
		Fix: "set schemas.enable on the connector's converter, or name the field's type under debezium.types",
	}
	otherFields = &kernel.Problem{Reason: kernel.Field, What: "does not have its schema's fields, once each", Fix: "correct the message"}
)

func (c *transcoder) split(object []byte) *kernel.Problem {
	clear(c.values)
	count := 0
	if !eachMember(object, &c.text, func(name, value []byte) bool {
		i, known := c.places[string(name)]
		if known = known && c.values[i] == nil; known {
			c.values[i] = value
			count++
		}
		return known
	}) || count != len(c.values) {
		return otherFields
	}
	return nil
}

// append appends a valid JSON value in Avro.
func (c *transcoder) append(dst, value []byte) (_ []byte, problem *kernel.Problem) {
	switch c.Kind {
	case "union":
		return c.appendBranch(dst, value)
	case "record":
		problem = c.split(value)
		for i := 0; i < len(c.parts) && problem == nil; i++ {
			dst, problem = c.parts[i].append(dst, c.values[i])
		}
		return dst, problem
	case "array", "map":
		return c.appendItems(dst, value)
	case "string", "bytes":
		return c.appendString(dst, value)
	case "boolean":
		if string(value) == "true" {
			return append(dst, 1), nil
		}
		return append(dst, 0), unless(string(value) == "false", notOfType)
	case "int", "long":
		n, err := strconv.ParseInt(string(value), 10, 64)
		return binary.AppendVarint(dst, n), unless(err == nil && (c.Kind == "long" || n == int64(int32(n))), notOfType)
	case "float":
		f, err := strconv.ParseFloat(string(bytes.Trim(value, `"`)), 32) // NaN and the infinities are strings
		return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(f))), unless(err == nil, notOfType)
	}
	f, err := strconv.ParseFloat(string(bytes.Trim(value, `"`)), 64)
	return binary.LittleEndian.AppendUint64(dst, math.Float64bits(f)), unless(err == nil, notOfType)
}

func unless(ok bool, problem *kernel.Problem) *kernel.Problem {
	if ok {
		return nil
	}
	return problem
}

// appendBranch takes a union of null, a type and, if that is a guess, the type of what cannot be text.
func (c *transcoder) appendBranch(dst, value []byte) ([]byte, *kernel.Problem) {
	branch := 1
	switch {
	case string(value) == "null":
		return append(dst, 0), nil
	case len(c.parts) < 3 || value[0] == '"' || c.Elems[2] == scaledDecimal && value[0] != '{':
	case !isPlausible(c.Elems[2], value):
		return dst, ambiguous
	default:
		branch = 2
	}
	return c.parts[branch].append(append(dst, byte(2*branch)), value)
}

// isPlausible reports whether a number, if its type is a timestamp, is a time in no other unit.
func isPlausible(t *avro.Type, value []byte) bool {
	if t.Kind != "long" {
		return true
	}
	perSecond := int64(1e3)
	if strings.Contains(t.Logical, "Micro") {
		perSecond = 1e6
	} else if strings.Contains(t.Logical, "Nano") {
		perSecond = 1e9
	}
	n, _ := strconv.ParseInt(string(value), 10, 64) // what is no number is refused later
	return n == 0 || n >= avro.Infinity || n <= -avro.Infinity || n/perSecond >= kernel.FirstEpoch && n/perSecond < kernel.EndEpoch
}

// appendItems gives each item a block of its own, so that none need be counted first.
func (c *transcoder) appendItems(dst, value []byte) (_ []byte, problem *kernel.Problem) {
	const one = 2
	var ok bool
	if c.Kind == "array" {
		ok = eachElement(value, func(element []byte) bool {
			dst, problem = c.parts[0].append(append(dst, one), element)
			return problem == nil
		})
	} else {
		ok = eachMember(value, &c.text, func(name, member []byte) bool {
			dst, problem = c.parts[0].append(appendString(append(dst, one), name), member)
			return problem == nil
		})
	}
	if problem == nil {
		problem = unless(ok, notOfType)
	}
	return append(dst, 0), problem
}

func (c *transcoder) appendString(dst, value []byte) (_ []byte, problem *kernel.Problem) {
	if c.Logical == avro.RawJSON {
		return appendString(dst, value), nil
	}
	if c.text, problem = appendText(c.text[:0], value); problem != nil {
		return dst, problem
	}
	isString := value[0] == '"'
	switch {
	case c.Kind == "bytes":
		var err error
		c.decoded, err = base64.StdEncoding.AppendDecode(c.decoded[:0], c.text)
		return appendString(dst, c.decoded), unless(isString && err == nil, notOfType)
	case c.Logical == noBase64:
		problem = unless(!isString || !c.isBase64() || string(c.text) == "Infinity", ambiguous)
	case c.Logical == onlyString:
		problem = unless(isString, ambiguous)
	case c.Logical == noValue:
		problem = ambiguous
	case c.Logical != anyValue:
		problem = unless(isString, notOfType)
	}
	return appendString(dst, c.text), problem
}

func (c *transcoder) isBase64() bool {
	var err error
	c.decoded, err = base64.StdEncoding.AppendDecode(c.decoded[:0], c.text)
	return err == nil
}
