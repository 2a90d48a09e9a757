package check

// checkSuspended finds what runs today only because it was applied before it
// was suspended.
func checkSuspended(c *cluster) {
	for _, o := range c.objects {
		if o.suspended() && (o.is(kustomization) || o.is(helmRelease) || isSource(o.id.kind)) {
			c.report(draft{
				rule: RuleSuspended, severity: warning, at: o.Object, line: o.LineOf("spec", "suspend"),
				message: o.String() + " is suspended in git, so a rebuild leaves it out",
				fix:     "remove spec.suspend",
			})
		}
	}
}
