//go:build ruleguard

// Package gorules has the rules that gocritic applies, through ruleguard.
package gorules

import "github.com/quasilyte/go-ruleguard/dsl"

// assignmentInHeader refuses an assignment to an existing variable in the header of
// an if or a switch. A declaration, as in `if err := f(); err != nil`, may stay.
func assignmentInHeader(m dsl.Matcher) {
	m.Match(
		`$*_ = $*_`, `$_++`, `$_--`,
		`$_ += $_`, `$_ -= $_`, `$_ *= $_`, `$_ /= $_`, `$_ %= $_`,
		`$_ &= $_`, `$_ |= $_`, `$_ ^= $_`, `$_ &^= $_`, `$_ <<= $_`, `$_ >>= $_`,
	).Where(
		m["$$"].Node.Parent().Is("IfStmt") ||
			m["$$"].Node.Parent().Is("SwitchStmt") ||
			m["$$"].Node.Parent().Is("TypeSwitchStmt"),
	).Report("give this assignment a line of its own")
}
