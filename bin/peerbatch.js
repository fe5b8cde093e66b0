#!/usr/bin/env node
import '../dist/bundles/command/peerbatch.js'
