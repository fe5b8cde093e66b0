/**
 * A small parent for a task, which waits for it and for its orphans, and reports the kernel's count of what they used.
 * That count reaches only a process that waits. bubblewrap does not wait for its sandbox's first process, and neither
 * Node nor a shell can read the count. Perl can, is on nearly every Linux machine, and starts in a millisecond or two.
 *
 * It stays outside the task's sandbox, and writes two lines to a descriptor that the task does not get:
 *
 *   ended STATUS             as wait(2) gives it, once its child has ended
 *   used MICROSECONDS KIB    the CPU time, and the peak of the largest process, just before it exits as a shell would
 */
import { spawnSync } from 'node:child_process'
import { type Exit, exitOf, type KernelCounts, type Program } from './program.ts'

export interface Reaping {
  reportFd: number
  /** The command leads a session of its own, so that no signal to its group reaches the reaper. */
  ownSession?: boolean
  /** It stays until the last orphan has ended. */
  waitsForAll?: boolean
  diesWithParent?: boolean
}

/** In the list of processes. */
export const REAPER_NAME = 'peerbatch-reap'

/** It reads the kind of processor from its own ELF header, and knows the 64-bit ones: x86, ARM, RISC-V and POWER. */
const SCRIPT = String.raw`
my ($fd, $own_session, $waits_for_all, $dies_with_parent) = splice @ARGV, 0, 4;
my ($PR_SET_PDEATHSIG, $PR_SET_CHILD_SUBREAPER, $SIGKILL, $RUSAGE_CHILDREN) = (1, 36, 9, -1);
my %calls = (62 => [157, 98, 112], 183 => [167, 165, 157], 243 => [167, 165, 157], 21 => [171, 77, 66]);
open my $program, "<", "/proc/self/exe" or die "cannot read perl: $!\n";
read $program, my $header, 20;
close $program;
my ($class, $machine) = unpack "x4 C x13 S", $header;
$class == 2 && $calls{$machine} or die "unknown processor\n";
my ($prctl, $getrusage, $setsid) = @{$calls{$machine}};
open my $report, ">&=", $fd or die "cannot report: $!\n";
syscall($prctl, $PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0 or die "cannot adopt orphans: $!\n";
syscall $prctl, $PR_SET_PDEATHSIG, $SIGKILL, 0, 0, 0 if $dies_with_parent;

$0 = "${REAPER_NAME}";
my $child = fork // die "cannot fork: $!\n";
if ($child == 0) {
  close $report;
  syscall $setsid if $own_session;
  delete $ENV{PERL_BADLANG};
  exec { $ARGV[0] } @ARGV or die "cannot run $ARGV[0]: $!\n";
}
$SIG{$_} = "IGNORE" for qw(HUP INT QUIT PIPE ALRM TERM XCPU);
$SIG{$_} = sub { kill $_[0], $child if $child } for qw(USR1 USR2);
for (3 .. $fd - 1) { open my $childs, ">&=", $_ or next; close $childs }

my $status;
while ((my $ended = wait) > 0) {
  next if $ended != $child;
  ($status, $child) = ($?, 0);
  syswrite $report, "ended $status\n";
  last if !$waits_for_all;
}
syscall $getrusage, $RUSAGE_CHILDREN, my $usage = "\0" x 144;
my ($user, $user_micro, $system, $system_micro, $peak) = unpack "q5", $usage;
syswrite $report, sprintf "used %d %d\n", 1e6 * ($user + $system) + $user_micro + $system_micro, $peak;
exit($status & 127 ? 128 + ($status & 127) : $status >> 8);
`

/** Perl would otherwise complain in the task's log of a locale that is not installed. */
export const REAPER_ENV = { PERL_BADLANG: '0' }

/** What goes before a command. */
export function reaperPrefix({ reportFd, ownSession, waitsForAll, diesWithParent }: Reaping): string[] {
  const flags = [ownSession, waitsForAll, diesWithParent].map((flag) => (flag ? '1' : '0'))
  return ['perl', '-e', SCRIPT, String(reportFd), ...flags]
}

/** For a worker. Perl acts on variables, so `program` must be wrapped, and have none of the task's yet. */
export function behindReaper(program: Program, reportFd: number): Program {
  const prefix = reaperPrefix({ reportFd, ownSession: true, waitsForAll: true })
  return { ...program, command: [...prefix, ...program.command] }
}

let works: boolean | undefined

/** Tried once. */
export function hasReaper(searchPath: string): boolean {
  if (works !== undefined) return works
  const [file = '', ...args] = [...reaperPrefix({ reportFd: 3 }), 'true']
  works =
    spawnSync(file, args, { env: { PATH: searchPath }, stdio: ['ignore', 'ignore', 'ignore', 'pipe'] }).status === 0
  return works
}

/** What a reaper has written so far. */
export function parseReport(text: string): { exit?: Exit; counted?: KernelCounts } {
  const [, status] = /^ended (\d{1,5})\n/.exec(text) ?? []
  const [, microseconds, peakKiB] = /^used (\d{1,16}) (\d{1,14})\n/m.exec(text) ?? []
  return {
    exit: status === undefined ? undefined : exitOf(Number(status)),
    counted:
      peakKiB === undefined ? undefined : { cpuSeconds: Number(microseconds) / 1e6, largestKiB: Number(peakKiB) },
  }
}
