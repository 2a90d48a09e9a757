# shellcheck shell=bash disable=SC2034
# Inlining is much of the time that these take to compile, and labs spend little of theirs in them.
gcflags=(-gcflags=all=-dwarf=false -gcflags={k8s.io/{kubernetes,client-go,kubectl},github.com,gitlab.com,cloud.google.com}'/...=-l -dwarf=false')
