"""Numba pipelines that skip the compilation work that kernels do not need.

Numba optimises every helper function, generates machine code for it, and optimises it again inside each caller. Our
helpers are always inlined, so only the kernel is optimised, once, and translated to machine code.
"""

from typing import Any

from numba.core import codegen, compiler, typed_passes
from numba.core.compiler_machinery import register_pass


class _KernelLibrary(codegen.JITCodeLibrary):
    """Runs LLVM's standard pipeline once, without the earlier runs that prepare for pruning reference counts."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass_builder = self._codegen._pass_builder()
        pass_builder.getModulePassManager().run(self._final_module, pass_builder)


class _InlineLibrary(_KernelLibrary):
    """Holds a helper's LLVM IR for linking into kernels. It is never executed."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@register_pass(mutates_CFG=True, analysis_only=False)
class _InlineLowering(typed_passes.NativeLowering):
    _name = "unstill_inline_lowering"

    def run_pass(self, state: Any) -> bool:
        state.library = _InlineLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        state.flags.no_compile = True
        super().run_pass(state)
        # Numba finds a callee's IR by its entry point, which must be a built-in method and unique to the signature.
        entry_point = {}.update  # type: ignore[var-annotated]
        state.cr = state.cr._replace(cfunc=entry_point)
        state.targetctx.insert_user_function(entry_point, state.cr.fndesc, [state.library])
        return True


class KernelCompiler(compiler.CompilerBase):
    """Compiles a kernel to machine code."""

    def define_pipelines(self) -> list[Any]:
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        return [_create_pipeline(self.state, typed_passes.NativeLowering)]


class InlineCompiler(compiler.CompilerBase):
    """Compiles a helper to LLVM IR only."""

    def define_pipelines(self) -> list[Any]:
        return [_create_pipeline(self.state, _InlineLowering)]


def _create_pipeline(state: Any, lowering_pass: type) -> Any:
    pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(state)
    pipeline.passes = [
        (lowering_pass if compiler_pass is typed_passes.NativeLowering else compiler_pass, description)
        for compiler_pass, description in pipeline.passes
    ]
    pipeline.finalize()
    return pipeline
