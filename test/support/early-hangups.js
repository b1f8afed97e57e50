// Preloaded into the daemon: it gets a SIGHUP as its first library is being loaded.
import { register } from 'node:module';

const hooks = `export function resolve(specifier, context, next) {
  if (specifier === 'commander') process.kill(${process.pid}, 'SIGHUP');
  return next(specifier, context);
}`;
register(`data:text/javascript,${encodeURIComponent(hooks)}`);
