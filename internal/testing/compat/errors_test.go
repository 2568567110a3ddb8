package compat_test

import (
	"go/ast"
	"go/types"
	"regexp"
	"slices"
	"testing"
)

var namesACode = regexp.MustCompile(`(^|\.)([eE]rr[A-Z]\w*|[cC]ode)$`)

// These have handlers like a user's, which choose their own codes, apart from the core, whose codes are
// of another type.
var likeUsers = []string{module + "/internal/core", module + "/cmd", module + "/examples", module + "/internal/sample/demo", module + "/internal/sample/supply", module + "/internal/sample/warehouse"}

func TestLibrariesMakeNoErrorThatLooksLikeAHandlersOwn(t *testing.T) {
	for _, pkg := range slices.DeleteFunc(packages(), func(pkg string) bool { return among(pkg, likeUsers) }) {
		for _, file := range tree()[pkg].files {
			for node := range ast.Preorder(file) {
				method, ok := node.(*ast.SelectorExpr)
				if ok && method.Sel.Name == "Errorf" && namesACode.MatchString(types.ExprString(method.X)) {
					t.Errorf("%s: use fault.Errorf, or a durable handler that passes this error up keeps its changes", positions.Position(node.Pos()))
				}
			}
		}
	}
}
