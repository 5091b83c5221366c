package grammar_test

import (
	"fmt"
	"log"

	"github.com/lockstep/lockstep/grammar"
)

// A stand-in for a model, which always takes the first token that the mask allows.
func Example() {
	pieces := [][]byte{nil, []byte("Sure!"), []byte(`{"`), []byte("age"), []byte(`":`), []byte("}"), []byte("7"), []byte("42")}
	const end = 0
	vocabulary, err := grammar.NewVocabulary(pieces, []int32{end})
	if err != nil {
		log.Fatal(err)
	}
	g, err := grammar.JSONSchema([]byte(`{
		"type": "object",
		"properties": {"age": {"type": "integer", "minimum": 18, "maximum": 65}},
		"required": ["age"],
		"additionalProperties": false
	}`))
	if err != nil {
		log.Fatal(err)
	}

	matcher := g.NewMatcher(vocabulary)
	for !matcher.Complete() {
		mask, err := matcher.Mask()
		if err != nil {
			log.Fatal(err)
		}
		var id int32
		for mask[id/32]>>(id%32)&1 == 0 {
			id++
		}
		if err := matcher.Accept(id); err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s", pieces[id])
	}
	// Output: {"age":42}
}

func ExampleGBNF() {
	g, err := grammar.GBNF(`root ::= root "+" [0-9] | [0-9]`)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(g.Match("1+2+3"))
	fmt.Println(g.Match("1+2+"))
	// Output:
	// true <nil>
	// false <nil>
}

func ExampleRegex() {
	g, err := grammar.Regex(`\d{3}`)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(g.Match("123"))
	fmt.Println(g.Match("1234"))
	// Output:
	// true <nil>
	// false <nil>
}

func ExampleJSONSchema_refused() {
	_, err := grammar.JSONSchema([]byte(`{"items": {"$dynamicRef": "#node"}}`))
	fmt.Println(err)
	// Output: JSON Schema: "$dynamicRef" at "/items/$dynamicRef": it is not supported; use $ref
}
