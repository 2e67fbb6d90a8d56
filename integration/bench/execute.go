package main

func executing(*bench) error { return nil }
