package main

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
)

func addRehearsalFlags(*pflag.FlagSet, *bootstrap.RehearsalOptions) {}

func (a *app) printRehearsal(bootstrap.Rehearsal, time.Duration) {}
