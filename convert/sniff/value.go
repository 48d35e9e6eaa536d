package sniff

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"millrace/convert"
	"millrace/convert/internal/kernel"
	"millrace/convert/internal/scan"
)

// The rival ways to write numbers and dates.
var (
	dayFirst   = convert.Values{DateOrder: convert.DayFirst}
	monthFirst = convert.Values{DateOrder: convert.MonthFirst}
	withPoint  = convert.Values{Grouped: true}
	withComma  = convert.Values{Grouped: true, DecimalComma: true}
)

var (
	uuidForm  = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)
	digitForm = regexp.MustCompile(`^[-+$€£]?[0-9][-0-9 .,:/%]*$`)
)

// isValue reports whether a field is something other than a word, and so is unlikely as a name.
func isValue(field string) bool {
	field = strings.TrimSpace(field)
	if !strings.ContainsAny(field, "0123456789") {
		return isBoolean(field) || field == "[]" || field == "{}" || strings.HasPrefix(field, `{"`) || strings.HasPrefix(field, `["`)
	}
	if _, ok := kernel.ReadNumeral([]byte(field), &withPoint); ok || digitForm.MatchString(field) || isDate(field) || isUUID(field) {
		return true
	}
	_, err := netip.ParseAddr(field)
	return err == nil || strings.ContainsAny(field[:1], "[{") && scan.ValidJSON([]byte(field))
}

// isPeriod reports whether a field is a year or a date, as heads the columns of a wide table.
func isPeriod(field string) bool {
	field = strings.TrimSpace(field)
	return len(field) == 4 && field >= "1800" && field <= "2200" || isDate(field)
}

// isDate reports whether a field has the form of a date, though it may be unclear which.
func isDate(field string) bool {
	_, problem := kernel.ReadMoment([]byte(field), &convert.Values{})
	return !isDigits(field) && (problem == nil || problem.Reason == kernel.Ambiguous)
}

func isDigits(field string) bool { return scan.SkipDigits([]byte(field), 0) == len(field) }

func isBoolean(field string) bool {
	return strings.EqualFold(field, "true") || strings.EqualFold(field, "false")
}

func isUUID(field string) bool {
	return len(field) == 36 && field[8] == '-' && uuidForm.MatchString(field)
}

// isNull reports whether a field would be null in a column that is not text.
func isNull(field string, chosen []string) bool {
	if chosen != nil {
		return field == "" || slices.Contains(chosen, field)
	}
	return field == "" || len(field) <= 4 && (strings.EqualFold(field, "null") || strings.EqualFold(field, "na") || strings.EqualFold(field, "n/a"))
}
