project(
  'sklearn-dens',
  'c', 'cython',
  meson_version: '>=1.3',
  default_options: ['c_std=gnu11', 'optimization=3'],
)

py = import('python').find_installation(pure: false)

install_subdir(
  'sklearn_dens',
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_files: ['_native/meson.build'],
  exclude_directories: ['__pycache__', '_native/src'],
)

subdir('sklearn_dens/_native')
