package sniff

import (
	"bytes"
	"cmp"
	"math"
	"strconv"
	"strings"
	"time"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/internal/kernel"
	"millrace/convert/internal/scan"
)

// kinds is a set of kinds of value.
type kinds uint16

const (
	text kinds = 1 << iota
	boolean
	integer
	fraction
	notFinite
	date
	timestamp
	uuid
	array
	object
)

// A column sums up the values seen under one name.
type column struct {
	name string
	// spelling is the name as the last record that had it wrote it.
	spelling string
	record   int

	kinds kinds
	// odd is the first text, if other values came before it.
	odd sighting
	// given counts the JSON values that were not null.
	given int

	// whole and places are the most digits before and after the decimal mark.
	whole, places int
	// overflows says that an integer needs more than 64 bits, and long that a float would lose digits.
	overflows, long bool
	// padded says that a fraction ended in 0, and varied that fractions differed in length.
	padded, varied bool
	// pointed says that some number had a mark or a signed exponent. Without one, 12E3 may be a code.
	pointed bool

	// first and last are the extreme times, in seconds.
	first, last  int64
	secondDigits int
	zoned        bool

	elements *column
}

func (c *column) addField(field string, values *convert.Values) {
	switch digits := strings.TrimPrefix(field, "-"); {
	case isNull(field, values.Nulls):
	case len(digits) > 0 && len(digits) <= 15 && isDigits(digits) && (digits[0] != '0' || len(digits) == 1):
		c.kinds, c.whole = c.kinds|integer, max(c.whole, len(digits))
	case isBoolean(field):
		c.kinds |= boolean
	case isNotFinite(field):
		c.kinds |= notFinite
	case isCode(field) || !c.addNumber(field, values):
		c.addString(field, values)
	case !c.pointed:
		c.pointed = strings.ContainsAny(digits, ".,+-")
	}
}

func isNotFinite(field string) bool {
	word := strings.TrimPrefix(field, "-")
	return strings.EqualFold(word, "nan") || strings.EqualFold(word, "inf") || strings.EqualFold(word, "infinity")
}

// isCode reports whether a field that reads as a number is more likely to be a
// code, as 0042, +4930123 and 555 123 456 are.
func isCode(field string) bool {
	digits := strings.TrimPrefix(field, "-")
	return len(digits) > 1 && digits[0] == '0' && digits[1]-'0' < 10 ||
		!strings.ContainsAny(digits, ".,") && (field[0] == '+' || strings.Contains(digits, " "))
}

func (c *column) addNumber(field string, values *convert.Values) bool {
	n, ok := kernel.ReadNumeral([]byte(field), values)
	if !ok {
		return false
	}
	c.whole, c.long = max(c.whole, n.Whole), c.long || !n.Float
	if exponent := strings.ContainsAny(field, "eE"); n.Places > 0 || exponent {
		c.varied = c.varied || exponent || c.kinds&fraction != 0 && n.Places != c.places
		c.padded = c.padded || strings.HasSuffix(field, "0")
		c.kinds, c.places = c.kinds|fraction, max(c.places, n.Places)
		return true
	}
	if c.kinds |= integer; n.Whole > 18 {
		_, err := strconv.ParseInt(field, 10, 64)
		c.overflows = c.overflows || err != nil
	}
	return true
}

func (c *column) addString(field string, values *convert.Values) {
	if isUUID(field) {
		c.kinds |= uuid
		return
	}
	m, problem := kernel.ReadMoment([]byte(field), values)
	if problem != nil || m.Finer || isDigits(field) || !hasDateForm(field) {
		c.kinds |= text
		return
	}
	if c.kinds&(date|timestamp) == 0 {
		c.first, c.last = m.Seconds, m.Seconds
	}
	c.first, c.last = min(c.first, m.Seconds-m.Offset), max(c.last, m.Seconds-m.Offset)
	if c.kinds |= date; m.HasTime {
		c.kinds |= timestamp
	}
	if c.zoned = c.zoned || m.HasOffset; m.Nanos%1000 != 0 {
		c.secondDigits = 9
	}
}

// hasDateForm rules out what the lenient reader of dates takes but a version or
// a part number may be, such as 2024.1.5 and 1234-5-6.
func hasDateForm(field string) bool {
	year := scan.SkipDigits([]byte(field), 0)
	return year < 4 || year == 8 || year == 4 && (len(field) >= len(time.DateOnly) || field[4] == '/')
}

func (c *column) addJSON(value []byte, values *convert.Values) {
	if value[0] == 'n' {
		return
	}
	c.given++
	switch value[0] {
	case '"':
		if c.kinds&text == 0 {
			c.addString(string(unquote(value)), values)
		}
	case 't', 'f':
		c.kinds |= boolean
	case '{':
		c.kinds |= object
	case '[':
		c.kinds |= array
		c.addElements(value, values)
	default:
		c.addNumber(string(value), &convert.Values{})
		c.pointed = true
	}
}

func (c *column) addElements(list []byte, values *convert.Values) {
	c.elements = cmp.Or(c.elements, &column{})
	for list = bytes.TrimLeft(list[1:], " \t\r\n"); list[0] != ']'; {
		end, _ := new(scan.Index).SkipValue(list, 0, 0)
		if list[0] == '[' {
			c.elements.kinds |= array
		} else {
			c.elements.addJSON(list[:end], values)
		}
		list = bytes.TrimLeft(list[end:], " \t\r\n,")
	}
}

func (n *Inference) typeOf(c *column) *batch.Type {
	// An array cannot be NULL in ClickHouse, and its elements have one type.
	if c.kinds == array && c.given >= n.objects && c.elements.kinds != 0 {
		if element := n.scalarOf(c.elements); element != nil && element.Kind != batch.JSON {
			return &batch.Type{Kind: batch.Array, Elems: []*batch.Type{nullable(element)}}
		}
	}
	return nullable(cmp.Or(n.scalarOf(c), &batch.Type{Kind: batch.String}))
}

func nullable(t *batch.Type) *batch.Type {
	return &batch.Type{Kind: batch.Nullable, Elems: []*batch.Type{t}}
}

// scalarOf returns the type of a column's values, or nil if they have none in common.
func (n *Inference) scalarOf(c *column) *batch.Type {
	only := func(these kinds) bool { return c.kinds&^these == 0 }
	switch {
	case c.kinds == 0 || c.kinds == notFinite || c.kinds&^integer == fraction && !c.pointed:
		return nil
	case c.kinds&(array|object) != 0:
		return &batch.Type{Kind: batch.JSON}
	case only(boolean):
		return &batch.Type{Kind: batch.Bool, Width: 1}
	case only(uuid):
		return &batch.Type{Kind: batch.UUID, Width: 16}
	case only(integer | fraction | notFinite):
		return c.numberType()
	case only(date | timestamp):
		return n.timeType(c)
	case only(text | uuid | date | timestamp):
		return &batch.Type{Kind: batch.String}
	}
	return nil
}

func (c *column) numberType() *batch.Type {
	// Room for the digits that values outside the sample may have.
	const spareWhole, usualPlaces, narrow, wide = 2, 18, 38, 76
	isAmount := c.padded && !c.varied && c.places >= 2 && c.kinds&notFinite == 0
	places := max(c.places, usualPlaces)
	switch {
	case c.kinds == integer && !c.overflows:
		return &batch.Type{Kind: batch.Int, Width: 8}
	case c.kinds == integer:
		places = 0
	case !c.long && (!isAmount || c.whole+spareWhole+places > narrow):
		return &batch.Type{Kind: batch.Float, Width: 8}
	case c.kinds&notFinite != 0:
		return nil
	}
	for _, precision := range []int{narrow, wide} {
		if c.whole+spareWhole+places <= precision {
			return &batch.Type{Kind: batch.Numeric, Precision: precision, Scale: places}
		}
	}
	return nil
}

func (n *Inference) timeType(c *column) *batch.Type {
	first, last := time.Unix(c.first, 0).UTC().Year(), time.Unix(c.last, 0).UTC().Year()
	switch {
	case first < n.limits.FirstYear || last > n.limits.LastYear || c.secondDigits > n.limits.SecondDigits,
		c.secondDigits == 9 && c.last >= math.MaxInt64/int64(time.Second):
		return nil
	case c.kinds == date:
		return &batch.Type{Kind: batch.Date, Width: 4}
	}
	t := &batch.Type{Kind: batch.Timestamp, Width: 8, Scale: max(c.secondDigits, 6), Zone: n.values.Zone}
	if c.zoned && t.Zone == nil {
		t.Zone = time.UTC
	}
	return t
}
