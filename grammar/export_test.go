package grammar

// Peek steps the parser through some bytes, with no trie and none of a mask's shortcuts. It returns a value that is
// equal for equal states, or nil if the bytes are not allowed.
func (m *Matcher) Peek(text []byte) (state any) {
	if err := m.grammar.work(func() {
		if s := m.grammar.parser.Steps(m.state, text); s != nil {
			state = s
		}
	}); err != nil {
		panic(err)
	}
	return state
}

// Forget does what a full cache does.
func (g *Grammar) Forget() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.forget()
}

// Steps returns the work of the latest call.
func (g *Grammar) Steps() int { return maxMaskSteps - g.parser.Budget.Left }

// Cached returns roughly the bytes in the parser's cache.
func (g *Grammar) Cached() int { return g.parser.Size() }
