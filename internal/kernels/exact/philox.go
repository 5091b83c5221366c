package exact

import "math/bits"

// The constants of [Philox], for its twin in CUDA.
const (
	PhiloxRounds      = 10
	PhiloxMultiplier0 = 0xd2511f53
	PhiloxMultiplier1 = 0xcd9e8d57
	PhiloxKeyStep0    = 0x9e3779b9
	PhiloxKeyStep1    = 0xbb67ae85
)

// Philox is Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".
// It scrambles a counter under a key. Having no state, it gives a sequence the same numbers whatever else is running.
func Philox(counter [4]uint32, key [2]uint32) [4]uint32 {
	for range PhiloxRounds {
		high0, low0 := bits.Mul32(PhiloxMultiplier0, counter[0])
		high1, low1 := bits.Mul32(PhiloxMultiplier1, counter[2])
		counter = [4]uint32{high1 ^ counter[1] ^ key[0], low1, high0 ^ counter[3] ^ key[1], low0}
		key[0] += PhiloxKeyStep0
		key[1] += PhiloxKeyStep1
	}
	return counter
}
