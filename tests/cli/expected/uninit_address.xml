<valgrindoutput>
  <protocoltool>memcheck</protocoltool>
  <tool>memcheck</tool>
  <args>
    <argv>
      <exe>uninit_address</exe>
    </argv>
  </args>
  <status>
    <state>RUNNING</state>
  </status>
  <error>
    <unique>0x0</unique>
    <tid>1</tid>
    <kind>UninitValue</kind>
    <what>Use of uninitialised value of size 8</what>
    <stack>
      <frame><obj>uninit_address</obj><fn>main</fn><file>uninit_address.c</file><line>16</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x1</unique>
    <tid>1</tid>
    <kind>UninitValue</kind>
    <what>Use of uninitialised value of size 8</what>
    <stack>
      <frame><obj>uninit_address</obj><fn>main</fn><file>uninit_address.c</file><line>17</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x2</unique>
    <tid>1</tid>
    <kind>UninitValue</kind>
    <what>Use of uninitialised value of size 8</what>
    <stack>
      <frame><obj>uninit_address</obj><fn>main</fn><file>uninit_address.c</file><line>18</line></frame>
    </stack>
  </error>
  <status>
    <state>FINISHED</state>
  </status>
  <errorcounts>
    <pair><count>1</count><unique>0x2</unique></pair>
    <pair><count>1</count><unique>0x1</unique></pair>
    <pair><count>1</count><unique>0x0</unique></pair>
  </errorcounts>
  <suppcounts />
</valgrindoutput>
