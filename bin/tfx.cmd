@echo off
rem bin/tfx for cmd.exe and PowerShell. No labels or blocks: those break on LF line ends and on a ")" in an argument.
setlocal DisableDelayedExpansion
rem Or the repository at hand could supply its own python or git.
set NoDefaultCurrentDirectoryInExePath=1
set _tfx_python=python
where /q $PATH:py.exe && set _tfx_python=py -3
if defined TFX_PYTHON set _tfx_python="%TFX_PYTHON%"
%_tfx_python% -I "%~dp0..\launcher\start.py" windows "%MSYS2_ARG_CONV_EXCL%" %*
exit /b %errorlevel%
