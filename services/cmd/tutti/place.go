package main

import "github.com/spf13/cobra"

func (a *app) placeCommand() *cobra.Command { return &cobra.Command{Use: "place", Hidden: true} }
