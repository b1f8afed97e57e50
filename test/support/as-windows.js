// Preloaded into a program: Node says that it runs on Windows, where a folder cannot be opened to sync it.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';

Object.defineProperty(process, 'platform', { value: 'win32' });
const { open } = fs.promises;
fs.promises.open = async (path, ...rest) => {
  if (fs.existsSync(path) && fs.statSync(path).isDirectory()) throw new Error('EPERM');
  return open(path, ...rest);
};
syncBuiltinESMExports();
