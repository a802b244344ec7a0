package guest

// callInstead is never called here: 32-bit Arm has no socketcall.
func callInstead(int, int, [4]uint32) {}
