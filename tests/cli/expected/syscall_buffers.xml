<valgrindoutput>
  <protocoltool>memcheck</protocoltool>
  <tool>memcheck</tool>
  <args>
    <argv>
      <exe>syscall_buffers</exe>
    </argv>
  </args>
  <status>
    <state>RUNNING</state>
  </status>
  <error>
    <unique>0x0</unique>
    <tid>1</tid>
    <kind>SyscallParam</kind>
    <what>Syscall param write(buf) points to uninitialised byte(s)</what>
    <stack>
      <frame><obj>syscall_buffers</obj><fn>main</fn><file>syscall_buffers.c</file><line>16</line></frame>
    </stack>
    <auxwhat>Address 0x? is 11 bytes inside a block of size 12 alloc'd</auxwhat>
    <stack>
      <frame><obj>syscall_buffers</obj><fn>main</fn><file>syscall_buffers.c</file><line>13</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x1</unique>
    <tid>1</tid>
    <kind>SyscallParam</kind>
    <what>Syscall param lseek(offset) contains uninitialised byte(s)</what>
    <stack>
      <frame><obj>syscall_buffers</obj><fn>main</fn><file>syscall_buffers.c</file><line>17</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x2</unique>
    <tid>1</tid>
    <kind>SyscallParam</kind>
    <what>Syscall param read(buf) points to unaddressable byte(s)</what>
    <stack>
      <frame><obj>syscall_buffers</obj><fn>main</fn><file>syscall_buffers.c</file><line>20</line></frame>
    </stack>
    <auxwhat>Address 0x? is 0 bytes after a block of size 12 alloc'd</auxwhat>
    <stack>
      <frame><obj>syscall_buffers</obj><fn>main</fn><file>syscall_buffers.c</file><line>13</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x3</unique>
    <tid>1</tid>
    <kind>SyscallParam</kind>
    <what>Syscall param write(buf) points to unaddressable byte(s)</what>
    <stack>
      <frame><obj>syscall_buffers</obj><fn>main</fn><file>syscall_buffers.c</file><line>23</line></frame>
    </stack>
    <auxwhat>Address 0x? is 0 bytes inside a block of size 40 free'd</auxwhat>
    <stack>
      <frame><obj>syscall_buffers</obj><fn>main</fn><file>syscall_buffers.c</file><line>22</line></frame>
    </stack>
    <auxwhat>Block was alloc'd at</auxwhat>
    <stack>
      <frame><obj>syscall_buffers</obj><fn>main</fn><file>syscall_buffers.c</file><line>21</line></frame>
    </stack>
  </error>
  <status>
    <state>FINISHED</state>
  </status>
  <errorcounts>
    <pair><count>1</count><unique>0x3</unique></pair>
    <pair><count>1</count><unique>0x2</unique></pair>
    <pair><count>1</count><unique>0x1</unique></pair>
    <pair><count>1</count><unique>0x0</unique></pair>
  </errorcounts>
  <suppcounts />
</valgrindoutput>
