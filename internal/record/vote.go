package record

import "strings"

// Vote is the majority answer among one prompt's samples.
type Vote struct {
	Text  string `json:"text"`
	Count int    `json:"count"`
	Of    int    `json:"of"`
}

// Tally returns the commonest whole text, with the space around it trimmed. On a tie the earliest wins.
// A text that falls short of its constraint has no vote.
func Tally(samples []Record) Vote {
	counts := map[string]int{}
	for _, r := range samples {
		if !r.Incomplete {
			counts[strings.TrimSpace(r.Text)]++
		}
	}
	winner := Vote{Of: len(samples)}
	for _, r := range samples {
		if text := strings.TrimSpace(r.Text); counts[text] > winner.Count {
			winner.Text, winner.Count = text, counts[text]
		}
	}
	return winner
}
