package compare

// An Operator is the set of orders for which a comparison holds. Less|Equal is "<=".
type Operator uint8

// The three orders, and the operator "!=".
const (
	Less Operator = 1 << iota
	Equal
	Greater

	Unequal = Less | Greater
)

var operators = map[string]Operator{
	"=":  Equal,
	"!=": Unequal,
	"<":  Less,
	"<=": Less | Equal,
	">":  Greater,
	">=": Greater | Equal,
}

// OperatorOf returns the operator that one of = != < <= > >= stands for, or 0 for any other text.
func OperatorOf(symbol string) Operator { return operators[symbol] }

// Holds reports whether the operator accepts an order of -1, 0 or 1.
func (o Operator) Holds(order int) bool { return o&(Less<<(order+1)) != 0 }
