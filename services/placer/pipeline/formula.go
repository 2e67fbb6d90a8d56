package pipeline

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"strconv"
)

// formula is arithmetic on numbers and settings.
type formula func(choice) float64

var operators = map[token.Token]func(a, b float64) float64{
	token.ADD: func(a, b float64) float64 { return a + b },
	token.SUB: func(a, b float64) float64 { return a - b },
	token.MUL: func(a, b float64) float64 { return a * b },
	token.QUO: func(a, b float64) float64 { return a / b },
}

// parseFormula also returns the settings that the formula mentions.
func (s *stage) parseFormula(text string) (formula, []variable, error) {
	p := formulaParser{stage: s, malformed: fmt.Errorf("the limit %q must be made of numbers with no unit, settings, + - * / and brackets", text)}
	tree, err := parser.ParseExpr(text)
	if err != nil {
		return nil, nil, p.malformed
	}
	f, err := p.compile(tree)
	return f, p.settings, err
}

type formulaParser struct {
	stage     *stage
	malformed error
	settings  []variable
}

func (p *formulaParser) compile(tree ast.Expr) (formula, error) {
	switch e := tree.(type) {
	case *ast.ParenExpr:
		return p.compile(e.X)
	case *ast.BasicLit:
		if number, err := strconv.ParseFloat(e.Value, 64); err == nil {
			return func(choice) float64 { return number }, nil
		}
	case *ast.Ident:
		v, ok := p.stage.resolve(e.Name)
		if !ok || v.kind != aSetting || !isNumeric(v.owner.GetSettings()[v.setting]) {
			return nil, fmt.Errorf("%s in its limit is not a setting with numbers as its values", e.Name)
		}
		p.settings = append(p.settings, v)
		return func(c choice) float64 { return c.number(v) }, nil
	case *ast.UnaryExpr:
		if e.Op == token.SUB {
			return p.compile(&ast.BinaryExpr{X: &ast.BasicLit{Value: "0"}, Op: e.Op, Y: e.X})
		}
	case *ast.BinaryExpr:
		if operate := operators[e.Op]; operate != nil {
			x, err := p.compile(e.X)
			if err != nil {
				return nil, err
			}
			y, err := p.compile(e.Y)
			return func(c choice) float64 { return operate(x(c), y(c)) }, err
		}
	}
	return nil, p.malformed
}
