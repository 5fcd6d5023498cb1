"""The test rig: real CLIs in a throwaway home, talking to a scripted model on loopback."""
