#!/bin/bash
# pip builds a C extension in an isolated environment, and installs it in a venv.
. ./common.sh

mkdir adder
cat >adder/adder.c <<'END'
#include <Python.h>
static PyObject *add(PyObject *self, PyObject *args)
{
	long a, b;
	return PyArg_ParseTuple(args, "ll", &a, &b) ? PyLong_FromLong(a + b) : NULL;
}
static PyMethodDef methods[] = { { "add", add, METH_VARARGS }, { 0 } };
static PyModuleDef module = { PyModuleDef_HEAD_INIT, "adder", NULL, -1, methods };
PyMODINIT_FUNC PyInit_adder(void) { return PyModule_Create(&module); }
END
cat >adder/setup.py <<'END'
from setuptools import Extension, setup
setup(name="adder", version="1.0", ext_modules=[Extension("adder", ["adder.c"])])
END
/usr/bin/python3 -m venv venv
venv/bin/pip install --use-pep517 --no-index --find-links /usr/share/python-wheels ./adder
expect 42 venv/bin/python -I -c 'import adder; print(adder.add(40, 2))'
venv/bin/pip uninstall -y adder
expect "" find venv -name 'adder*'
